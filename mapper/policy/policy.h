/* What --map-by, --rank-by, --bind-to and the like ask for; see muster-mapping(7). A zeroed policy
 * asks for the defaults. Each setter takes one option's text and its origin ("--map-by",
 * "MUSTER_MAP_BY"), which errors and --explain quote; it refuses what contradicts an earlier call.
 * A policy owns all it points to: release it with policy_clear(), also after a failure. */
#ifndef MUSTER_MAPPER_POLICY_POLICY_H
#define MUSTER_MAPPER_POLICY_POLICY_H

#include "mapper/hosts/hosts.h"
#include "util/ranges.h"
#include "util/topology/topology.h"

enum map_by {
    MAP_BY_DEFAULT,
    MAP_BY_SLOT,
    MAP_BY_NODE,
    MAP_BY_OBJECT,
    MAP_BY_PPR,
    MAP_BY_SEQ,
    MAP_BY_RANKFILE,
    MAP_BY_PE_LIST,
};

enum rank_by {
    RANK_BY_DEFAULT,
    RANK_BY_SLOT,
    RANK_BY_NODE,
    RANK_BY_FILL,   /* all of an object's ranks together */
    RANK_BY_SPAN,   /* one rank from every object of every host, then round again */
    RANK_BY_OBJECT, /* the same within each host, as Open MPI 4 did */
    RANK_BY_LIST,   /* in the order of a file's lines or a Hydra list; no option names it */
};

enum bind_to {
    BIND_TO_DEFAULT,
    BIND_TO_NONE,
    BIND_TO_OBJECT,
    /* These two go by a rank's place among those of its host, whatever other ranks hold. */
    BIND_TO_SETS,   /* Hydra's user:LIST and rr */
    BIND_TO_DOMAIN, /* Intel's I_MPI_PIN_DOMAIN */
};

/* The sizes of a domain that are not a number of hardware threads. */
enum {
    DOMAIN_OBJECT = 0,   /* one object of the binding's level */
    DOMAIN_AUTO = -1,    /* an equal share of the host */
    DOMAIN_THREADS = -2, /* as many hardware threads as the rank has threads */
};

/* The option or variable that made a setting; empty while the default holds. */
struct origin {
    char text[64];
};

struct map_setting {
    int value;
    struct origin origin;
};

struct mapping {
    enum map_by by;
    enum level level; /* for MAP_BY_OBJECT and MAP_BY_PPR */
    int per_object;   /* ppr's count */
    int per_gpu;      /* ranks on each GPU, or 0; with it, `by` is MAP_BY_SLOT */
    bool span, ordered;
    bool shares_gpus; /* gpu:SHARED: any number of ranks may share a GPU */
    struct ints pe_list;
    char *file;             /* the path of a rankfile or seq file */
    struct host_list lines; /* the file's hosts in rank order; a rankfile's may be "+nI" */
    struct strv cpus;       /* a rankfile's slot= text for each of those lines, or "" */
    struct origin origin;
};

struct ranking {
    enum rank_by by;
    bool has_level; /* otherwise the objects are those of the mapping */
    enum level level;
    struct origin origin;
};

struct binding {
    enum bind_to to;
    enum level level;
    bool overload_allowed, if_supported;
    bool is_hydras;  /* written OBJECT:N, so ranks are numbered and share CPUs as under Hydra */
    char *sets;      /* the LIST of user:LIST; NULL for rr */
    int domain_size; /* in hardware threads, or a DOMAIN_ value */
    struct origin origin;
};

struct map_policy {
    struct mapping mapping;
    struct ranking ranking;
    struct binding binding;
    struct map_setting cpus_per_rank; /* PE=n */
    struct map_setting threads_per_rank;
    struct map_setting gpus_per_rank;
    struct map_setting sees_all_gpus; /* --visible-gpus: 1 all, 0 own */
    struct map_setting hwthread_cpus; /* 1 HWTCPUS, 0 CORECPUS */
    struct map_setting no_local;
    struct map_setting stays_unbound; /* --torch: bind only if the policy names CPUs or GPUs */

    /* These hold for a whole job: see policy_promote(). */
    struct map_setting oversubscribe;  /* 1 allowed, 0 forbidden */
    struct map_setting hwthread_slots; /* automatic slot counts are of hardware threads */
    struct map_setting inherit;        /* 0: spawns start from the defaults */
    struct map_setting per_host;       /* Hydra's -ppn */
};

static inline bool is_stated(const struct origin *origin)
{
    return origin->text[0] != '\0';
}

static inline bool policy_wants_gpus(const struct map_policy *policy)
{
    return policy->gpus_per_rank.value > 0 || policy->mapping.per_gpu > 0;
}

static inline bool maps_by_lines(const struct map_policy *policy)
{
    return policy->mapping.by == MAP_BY_SEQ || policy->mapping.by == MAP_BY_RANKFILE;
}

static inline bool binds_by_position(const struct map_policy *policy)
{
    return policy->binding.to == BIND_TO_SETS || policy->binding.to == BIND_TO_DOMAIN;
}

/* Whether the mapping says anything of where a rank goes within its host. */
bool maps_within_hosts(const struct map_policy *policy);

void set_origin(struct origin *origin, const char *text);

typedef int policy_setter(struct map_policy *policy, const char *text, const char *origin,
                          struct error *err);

policy_setter policy_map_by, policy_rank_by, policy_bind_to, policy_ppn, policy_gpus_per_rank;
policy_setter policy_threads_per_rank, policy_visible_gpus, policy_pin_domain;
policy_setter policy_use_hwthread_cpus; /* ignores the text */

/* Moves the settings that hold for a whole job from a later program's policy to the job's. */
int policy_promote(struct map_policy *job, struct map_policy *program, struct error *err);

/* Reads Hydra's "0+1,2-3,4x2" into a CPU list in Linux's form for each of up to `most` ranks. */
int binding_sets_parse(const char *text, int most, struct strv *sets, struct error *err);

/* The path of a rankfile or seq file whose text policy_load_file() still needs, or NULL. */
const char *policy_wanted_file(const struct map_policy *policy);
int policy_load_file(struct map_policy *policy, const char *text, size_t size, struct error *err);

/* What `stronger` states, and the part of `weaker` that does not contradict it. This is how options
 * beat variables, and a program's own options those of the first program. The result borrows from
 * both, so it must not be cleared. */
struct map_policy policy_combine(const struct map_policy *weaker,
                                 const struct map_policy *stronger);

/* Replaces `policy` with its combination with `stronger`. */
void policy_override(struct map_policy *policy, const struct map_policy *stronger);

/* Fills `child` with the policy of a spawn: what its run's policy passes on (not a rankfile, seq,
 * pe-list, ppr, -ppn or binding by position, which describe the first job), overridden by `info`
 * unless that is NULL. */
void policy_for_spawn(struct map_policy *child, const struct map_policy *run,
                      const struct map_policy *info);

/* Refuses settings that cannot go together. request_hosts() and map_job() call it. */
int policy_check(const struct map_policy *policy, struct error *err);

const char *level_name(enum level level); /* as --map-by spells it */

void policy_copy(struct map_policy *copy, const struct map_policy *policy);
void policy_clear(struct map_policy *policy);

#endif
