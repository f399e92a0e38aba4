/* Decides the host and CPUs of each rank of a job, as a pure function of a request and a pool of
 * hosts. muster-mapping(7) gives the rules.
 * A map never changes and owns all it points to, except the topologies: those must outlive any
 * display of it. Its creator frees it with map_free(). */
#ifndef MUSTER_MAPPER_STEPS_MAP_H
#define MUSTER_MAPPER_STEPS_MAP_H

#include "mapper/policy/request.h"

/* An available host, with its load. Hosts with the same hardware should share one topology. */
struct pool_host {
    const char *name;
    const struct strv *aliases; /* other names that requests may use for it; may be NULL */
    const struct topology *topology;
    const int *load; /* ranks on each hardware thread (see map_charge()); NULL if idle */
    const struct devices *devices; /* may be NULL */
    const int *gpu_load;           /* ranks on each of its GPUs; NULL when all are idle */
    /* These three never refuse a rank or change a binding that was asked for, and may be NULL. */
    const struct ints *taken_cpus; /* OS indexes of CPUs that other muster runs have bound */
    const struct ints *taken_gpus; /* indexes of the GPUs that other muster runs hold */
    const char *machine;           /* equal for hosts that are one machine under several names */
    struct host_slots slots;
    int slots_in_use; /* by running ranks */
    int daemon;       /* this and daemon_is_new are only for --display-devel-map */
    bool daemon_is_new;
    bool is_changed;  /* for adapt.h: its slots are no longer what the request states */
    bool is_launcher; /* muster was started on this host, so NOLOCAL skips it */
};

/* Hardware threads of one host. Ranks with the same set on the same topology share one of these. */
struct cpu_set {
    int *threads; /* logical indexes, ascending */
    int count;
    char *cpus; /* their OS indexes in Linux's list form: the plan's "cpus" */
};

enum unbound_reason {
    UNBOUND_NOT,         /* the rank is bound as the policy says */
    UNBOUND_ASKED,       /* --bind-to none */
    UNBOUND_OVER_SLOTS,  /* the default binding was dropped: its host has more ranks than slots */
    UNBOUND_OVER_CPUS,   /* likewise: more ranks than CPUs */
    UNBOUND_NO_FREE_CPU, /* likewise: two ranks would have shared a CPU */
    UNBOUND_NO_LEVEL,    /* its host lacks the objects to bind to */
    UNBOUND_NO_SET,      /* a rankfile or user:LIST gives it no CPUs */
};

struct map_rank {
    int host;  /* index into the pool, and into the map's hosts */
    int group; /* index into the map's groups */
    int program, program_rank, local_rank;
    enum unbound_reason unbound;
    const struct cpu_set *locale;  /* the object that it was mapped to; NULL for the whole host */
    const struct cpu_set *binding; /* NULL when unbound */
    const struct cpu_set *claim;   /* the part of the binding that counts as in use */
    struct ints gpus;              /* indexes into its host's GPUs, ascending */
    const char *card;              /* the network card nearest to those, or NULL */
};

/* Programs in a row that have the same policy and the same number of threads. */
struct map_group {
    int first_program, program_count;
    /* With the defaults filled in, which have no origin, and without the lines of its file. */
    struct map_policy policy;
    const char *why_mapping, *why_ranking, *why_binding; /* the reason for each default */
    enum level cpu_unit;   /* what a CPU is: a core or a hardware thread */
    int threads;           /* of each rank; 0 if nothing says */
    bool binds_threads;    /* each rank is to get a CPU for each of those */
    bool is_chosen;        /* the user chose the binding, so it may move ranks or refuse them */
    bool binding_required; /* chosen without if-supported: a failure to bind is an error */
    bool binds_if_free;    /* a default binding to single CPUs, dropped if they are taken */
    bool binds_to_gpus;    /* each rank is bound to a share of the CPUs near its GPUs */
};

struct map_host {
    char *name;
    const struct topology *topology;
    int *ranks; /* of this job, ascending: ranks[local_rank] */
    int rank_count;
    int position;  /* among the hosts with ranks, in the order of their lowest */
    bool selected; /* the job could use this host */
    int slots;
    int slots_in_use; /* before this job */
    struct host_slots counted;
    enum level cpu_unit; /* hardware threads if any program counts them here; else cores */
    bool oversubscribed;
    bool yield;             /* more ranks than slots or CPUs: they should yield when idle */
    struct ints held;       /* the hardware threads that other jobs hold, of any run; ascending */
    char *taken_cpus;       /* the pool host's, as a list, if the binding avoided any; or NULL */
    char *taken_gpus;       /* likewise, if the job has GPUs here */
    struct devices devices; /* if the job has GPUs here */
    int free_gpus;          /* before this job */
    int daemon;
    bool daemon_is_new;
};

struct map {
    struct map_rank *ranks;
    int rank_count;
    struct map_host *hosts; /* one for each host of the pool, in its order, used or not */
    int host_count;
    int used_host_count; /* those with ranks */
    int *program_sizes;  /* programs take consecutive ranks */
    int program_count;
    struct map_group *groups; /* at least one */
    int group_count;
    int total_slots; /* of the selected hosts: the universe size */
    char *note;      /* one line for the user's stderr, or NULL */

    /* The rest serves the displays. */
    const char *why_count; /* how the ranks were counted, when there was no -n */
    bool is_refused;       /* see map_refused() */
    int wanted_count;      /* the job's ranks, placed or not; 0 if they were never counted */
    struct cpu_set **sets;
    int set_count;
};

/* Maps the request onto the pool, or returns NULL with the reason for refusing it. A request that
 * names no host may use the whole pool. One that does selects from it: its counts cap what it
 * takes, the pool's free slots stay the limit, and a name outside the pool is refused. */
struct map *map_job(const struct map_request *request, const struct pool_host *pool, int count,
                    struct error *err);

/* For the displays of a request that request_check() passes and map_job() refuses: the ranks that
 * found a place before the mapping failed, and the groups up to that one. */
struct map *map_refused(const struct map_request *request, const struct pool_host *pool, int count);

/* Adds `change` to the `load` of each hardware thread that the rank claims: +1 when the rank is
 * placed, and -1 when it exits. */
void map_charge(const struct map_rank *rank, int *load, int change);

void map_free(struct map *map); /* accepts NULL */

#endif
