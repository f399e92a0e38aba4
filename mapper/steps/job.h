/* The working state of one map_job() call, private to the steps in this folder. For each group of
 * programs (see struct map_group):
 *
 *     defaults.c    fills in the policy
 *     select.c      finds the hosts that the group may use, and their free slots
 *   then for each program
 *     distribute.c  decides how many ranks each host takes, or
 *     sequential.c  takes each rank's host from a list (seq, rankfile, Hydra)
 *     place.c       gives each rank an object of its host, and binds it
 *     number.c      puts the ranks in order; until then they are in mapping order
 *   and last
 *     gpus.c        gives each rank its GPUs, and binds it beside them
 *     position.c    binds ranks by their place on the host, as Hydra and Intel's launcher do */
#ifndef MUSTER_MAPPER_STEPS_JOB_H
#define MUSTER_MAPPER_STEPS_JOB_H

#include "mapper/policy/merge.h"
#include "mapper/steps/layout.h"
#include "mapper/steps/tournament.h"

/* What the request says of a pool host, under all its names together. */
struct host_request {
    bool named;
    int preferred;
    int stated; /* the part of that which was given as a number */
    int cap;    /* LIMIT_RANKS where it states no limit */
    int max;
};

/* A host's GPUs while they are dealt out. Groups that share them alike continue one deal. */
struct gpu_deal {
    struct ints left;  /* free when this deal began; those that other runs hold come last */
    int each, per_gpu; /* GPUs for a rank, and ranks for a GPU; 0 before the first deal */
    bool is_shared;
    int ranks; /* served in this deal */
};

/* The state of one host of the pool. Its limits count this job's ranks only: the slots of running
 * ranks have been subtracted. */
struct target {
    const struct pool_host *host;
    struct host_request asked;
    int over_slots;    /* running ranks beyond its slots */
    int placed;        /* ranks of this job so far */
    int threads;       /* the threads of those in earlier groups */
    int first_use;     /* 1 for the first host to take a rank, and so on; 0 before that */
    int *claims;       /* of earlier groups, on each hardware thread; NULL for none */
    int pattern_start; /* ranks that were placed before the present mapping began */
    struct gpu_deal gpus;

    /* The rest is set anew for each group. */
    struct cpu_layout *layout; /* NULL unless the group may use the host */
    enum level level;          /* of the objects that ranks are mapped to; LEVEL_NODE for none */
    int by_default;            /* ranks when there is no -n */
    int preferred;             /* slots explicitly asked for, which are filled first */
    int room;                  /* ranks that fit without oversubscribing it */
    int most;                  /* ranks that fit if it is oversubscribed as far as allowed */

    int earlier;          /* ranks of earlier groups */
    int finished;         /* ranks of this group that have been through its last steps */
    int pending;          /* ranks of this program that it has yet to place */
    int cursor;           /* the next object to use */
    bool has_small_share; /* the CPUs beside some GPU are too few for its rank */

    int *load;         /* ranks on each CPU, running ones included; see target_load() */
    bool borrows_load; /* `load` belongs to the target of another name of this machine */
    const struct ints *taken_cpus; /* the host's taken_cpus if the binding avoids them, or NULL */
    int floor; /* a CPU with at most this load counts as free; it rises when none is */
    enum unbound_reason unbound;
};

struct map_job {
    const struct map_request *request;
    struct map *map;
    bool keeps_partial; /* for map_refused(): a step that fails still places what it can */
    int assigned;       /* ranks that have a host */
    int from_common;    /* ranks that programs took from the request's own list */

    struct target *targets; /* one for each host of the pool */
    struct target **named;  /* those that the job may use, in the request's order */
    int named_count;
    int used_count;
    struct table by_name; /* targets, under their aliases too */
    struct table layouts;
    struct cpu_layout *last_layout; /* most hosts have the same as the one before */
    bool has_own_lists;             /* any program has */

    /* distribute.c's cached shares for the host list that several programs use. */
    struct host_share *common_shares;
    int common_share_count;
    bool are_shares_remote; /* they were made under NOLOCAL */

    /* The rest is set anew for each group. */
    struct map_group *group;
    struct map_policy policy; /* with the defaults filled in; it borrows from the request */
    int first_rank;
    int first_line;         /* the rank that a rankfile or seq file calls 0 */
    bool continues;         /* the group goes on with the mapping of the one before */
    enum level unit;        /* a CPU is a core or a hardware thread */
    int width;              /* CPUs for each rank */
    bool wraps;             /* ranks wrap round the list as under Hydra */
    struct target **usable; /* those of `named` that the group may use */
    int usable_count;
    struct tournament turns;          /* of the common shares, once a second program needs them */
    struct sequence *common_sequence; /* likewise, for sequential.c; or NULL */
};

/* The ranks of one program, while they are being mapped. */
struct program_ranks {
    int index;
    int first, count;             /* in the map's ranks */
    const struct host_list *list; /* its program_list() */
    int earlier;                  /* ranks that the programs before it took from that list */
};

static inline int object_count(const struct target *target, enum level level)
{
    return target->host->topology->object_count[level];
}

static inline struct map_host *map_host_of(const struct map_job *job, const struct target *target)
{
    return &job->map->hosts[target - job->targets];
}

/* group.c */
int map_groups(struct map_job *job, struct error *err);

/* defaults.c. The default binding depends on the number of ranks, which may depend on the rest. */
void default_mapping(struct map_job *job);
void default_binding(struct map_job *job, int rank_count);
const char *why_count(const struct map_job *job);
bool counts_threads(const struct map_job *job); /* --threads-per-rank limits a host's ranks */

/* select.c. name_targets() is for the whole job, and the next two begin and end a group. */
int name_targets(struct map_job *job, struct error *err);
int select_targets(struct map_job *job, struct error *err);
void release_targets(struct map_job *job);
struct target *usable_target(const struct map_job *job, const char *name); /* or NULL */
struct cpu_layout *layout_for(struct map_job *job, const struct topology *topology,
                              enum level unit);
bool may_oversubscribe(const struct map_job *job, const struct target *target);
void assign_next_rank(struct map_job *job, struct target *target);

/* distribute.c and sequential.c. The _count functions give the ranks of a program without -n. */
long long distributed_count(struct map_job *job);
int distribute_ranks(struct map_job *job, const struct program_ranks *program, struct error *err);
void sequence_free(struct sequence *seq); /* accepts NULL */
int sequential_count(const struct map_job *job);
int assign_by_lines(struct map_job *job, const struct program_ranks *program, struct error *err);
int assign_wrapping(struct map_job *job, const struct program_ranks *program, struct error *err);

/* refusal.c. Each sets `err` to why the hosts cannot take the ranks, and returns -1. */
int refuse_room(struct map_job *job, struct target *const *targets, int count, int wanted,
                struct error *err);
int refuse_slots(const struct map_job *job, struct target *const *targets, int count, int wanted,
                 struct error *err);
int refuse_binding(const struct map_job *job, const struct target *target, struct error *err);

/* place.c. How many more ranks the binding lets a host take. If `relaxed`, a rank's CPUs may come
 * from two packages, and a default binding may give way to running ranks. */
int target_capacity(const struct map_job *job, struct target *target, bool relaxed);
int target_idle_capacity(const struct map_job *job, const struct target *target);
int target_thread_capacity(const struct map_job *job, const struct target *target);
int *target_load(struct target *target);             /* for each CPU; a step adds what it binds */
int held_load(const struct target *target, int cpu); /* of running ranks and earlier groups */
int place_rank(struct map_job *job, int index, struct error *err);

/* Makes a default binding avoid the CPUs that other muster runs use, and those that this job uses
 * under another name of the same machine. */
void avoid_other_ranks(struct map_job *job);

/* gpus.c. limit_to_gpus() adjusts a selected host's limits to its number of free GPUs, and
 * gpu_capacity() gives the ranks that it can take without a GPU that another run holds. */
void limit_to_gpus(const struct map_job *job, struct target *target, bool has_stated_slots);
int gpu_capacity(const struct target *target);
int check_gpu_count(const struct map_job *job, int rank_count, struct error *err);
int assign_gpus(const struct map_job *job, struct map_rank *rank, struct error *err);
void rebind_if_shares_are_small(const struct map_job *job, struct map_rank *rank); /* after those */

/* number.c */
void number_ranks(const struct map_job *job, const struct program_ranks *program);

/* position.c. The first binds the group's ranks. The second needs the hosts' whole lists of ranks,
 * and so binds those of all groups that want it. */
int bind_to_sets(struct map_job *job, struct error *err);
void bind_to_domains(struct map_job *job);

#endif
