/* The working state of one map_job() call, private to the steps in this folder:
 *
 *     defaults.c    fills in the policy
 *     select.c      finds the hosts that the job may use, and their free slots
 *   then for each program
 *     distribute.c  decides how many ranks each host takes, or
 *     sequential.c  takes each rank's host from a list (seq, rankfile, Hydra)
 *     place.c       gives each rank an object of its host, and binds it
 *     number.c      puts the ranks in order; until then they are in mapping order
 *   and last
 *     gpus.c        gives each rank its GPUs, and binds it beside them */
#ifndef MUSTER_MAPPER_STEPS_JOB_H
#define MUSTER_MAPPER_STEPS_JOB_H

#include "mapper/policy/merge.h"
#include "mapper/steps/layout.h"

/* The state of one host of the pool. Its limits count this job's ranks only: the slots of running
 * ranks have been subtracted. */
struct target {
    const struct pool_host *host;
    struct cpu_layout *layout; /* NULL unless the job may use the host */
    enum level level;          /* of the objects that ranks are mapped to; LEVEL_NODE for none */

    int by_default; /* ranks when there is no -n */
    int preferred;  /* slots explicitly asked for, which are filled first */
    int room;       /* ranks that fit without oversubscribing it */
    int most;       /* ranks that fit if it is oversubscribed as far as allowed */
    int over_slots; /* running ranks beyond its slots */

    int placed;    /* ranks of this job so far */
    int first_use; /* 1 for the first host to take a rank, and so on; 0 before that */
    int pending;   /* ranks of this program that it has yet to place */
    int cursor;    /* the next object to use */

    int *load;         /* ranks on each CPU, running ones included; see target_load() */
    bool borrows_load; /* `load` belongs to the target of another name of this machine */
    const struct ints *taken_cpus; /* the host's taken_cpus if the binding avoids them, or NULL */
    int floor; /* a CPU with at most this load counts as free; it rises when none is */
    enum unbound_reason unbound;
};

struct map_job {
    const struct map_request *request;
    const struct map_policy *policy; /* the map's copy, with the defaults filled in */
    struct map *map;
    enum level unit; /* a CPU is a core or a hardware thread */
    int width;       /* CPUs for each rank */
    bool must_bind;  /* the user chose the binding, so it may move ranks or refuse them */
    bool wraps;      /* ranks wrap round the list as under Hydra */

    struct target *targets; /* one for each host of the pool */
    struct target **usable; /* those that the job may use, in the request's order */
    int usable_count;
    int used_count;
    struct table by_name; /* targets, under their aliases too */
    struct table layouts;

    /* distribute.c's cached shares for the host list that several programs use. */
    struct host_share *common_shares;
    int common_share_count;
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

/* defaults.c. The default binding depends on the number of ranks, which may depend on the rest. */
void default_mapping(struct map_job *job);
void default_binding(struct map_job *job, int rank_count);
const char *why_count(const struct map_job *job);

/* select.c */
int select_targets(struct map_job *job, struct error *err);
struct target *usable_target(const struct map_job *job, const char *name); /* or NULL */
bool may_oversubscribe(const struct map_job *job, const struct target *target);
void target_add_rank(struct map_job *job, struct target *target, struct map_rank *rank);

/* distribute.c and sequential.c. The _count functions give the ranks of a program without -n. */
long long distributed_count(struct map_job *job);
int distribute_ranks(struct map_job *job, const struct program_ranks *program, struct error *err);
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
int ledger_load(const struct target *target, int cpu); /* the HNP's running ranks on that CPU */
int target_idle_capacity(const struct map_job *job, const struct target *target);
int place_rank(struct map_job *job, int index, struct error *err);

/* Makes a default binding avoid the CPUs that other muster runs use, and those that this job uses
 * under another name of the same machine. */
void avoid_other_ranks(struct map_job *job);

/* gpus.c. limit_to_gpus() adjusts a selected host's limits to its number of free GPUs. */
void limit_to_gpus(const struct map_job *job, struct target *target, bool has_stated_slots);
int check_gpu_count(const struct map_job *job, struct error *err);
int assign_gpus(const struct map_job *job, struct error *err);

/* number.c */
void number_ranks(const struct map_job *job, const struct program_ranks *program);

#endif
