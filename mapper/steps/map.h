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
    const int *load; /* of each hardware thread, kept with map_charge(); NULL when all are idle */
    const struct devices *devices; /* may be NULL */
    const int *gpu_load;           /* ranks on each of its GPUs; NULL when all are idle */
    /* Only a default binding heeds these two, which may be NULL. */
    const struct ints *taken_cpus; /* by ranks that are not in `load`: a set of OS indexes */
    const char *machine;           /* equal for hosts that are one machine under several names */
    struct host_slots slots;
    int slots_in_use; /* by running ranks */
    int daemon;       /* these two are only displayed */
    bool daemon_is_new;
    bool is_launcher; /* NOLOCAL passes over it */
};

/* Hardware threads of one host. Ranks with the same set on the same topology share one of these. */
struct cpu_set {
    int *threads; /* logical indexes, ascending */
    int count;
    char *cpus; /* their OS indexes in Linux's list form: the plan's "cpus" */
};

struct map_rank {
    int host; /* index into the pool, and into the map's hosts */
    int program, program_rank, local_rank;
    const struct cpu_set *locale;  /* the object that it was mapped to; NULL for the whole host */
    const struct cpu_set *binding; /* NULL when unbound */
    const struct cpu_set *claim;   /* what it uses up of that: one CPU of a package, say */
    struct ints gpus;              /* indexes into its host's */
    const char *card;              /* the network card nearest to those, or NULL */
};

enum unbound_reason {
    UNBOUND_NOT,         /* the host's ranks are bound as the policy says */
    UNBOUND_ASKED,       /* --bind-to none */
    UNBOUND_OVER_SLOTS,  /* the default binding gave way: more ranks than slots */
    UNBOUND_OVER_CPUS,   /* likewise: more ranks than CPUs */
    UNBOUND_NO_FREE_CPU, /* likewise: two ranks would have shared a CPU */
    UNBOUND_NO_LEVEL,    /* the host lacks the objects to bind to */
};

struct map_host {
    char *name;
    const struct topology *topology;
    int *ranks; /* of this job, ascending: ranks[local_rank] */
    int rank_count;
    bool selected; /* the job could use this host */
    int slots;
    int slots_in_use; /* before this job */
    struct host_slots counted;
    bool oversubscribed;
    bool yield; /* more ranks than slots or CPUs: they should yield when idle */
    enum unbound_reason unbound;
    char *taken_cpus;       /* those of the pool host, if the binding heeded any; or NULL */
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
    int *program_sizes; /* programs take consecutive ranks */
    int program_count;
    int total_slots;       /* of the selected hosts: the universe size */
    bool binding_required; /* asked for without if-supported: a failure to bind is an error */
    bool binds_if_free;    /* by default, and to single CPUs: better unbound than two on one */
    bool binds_to_gpus;    /* each rank has its share of the CPUs beside them */
    char *note;            /* one line for the user's stderr, or NULL */

    /* The rest serves the displays. */
    struct map_policy policy; /* with the defaults filled in; these have no origin */
    const char *why_mapping, *why_ranking, *why_binding; /* the reason for each default */
    const char *why_count; /* how the ranks were counted, when there was no -n */
    enum level cpu_unit;   /* what a CPU is: a core or a hardware thread */
    struct cpu_set **sets;
    int set_count;
};

/* Maps the request onto the pool, or returns NULL with the reason for refusing it. A request that
 * names no host may use the whole pool. One that does selects from it: its counts cap what it
 * takes, the pool's free slots stay the limit, and a name outside the pool is refused. */
struct map *map_job(const struct map_request *request, const struct pool_host *pool, int count,
                    struct error *err);

/* Keeps a host's load (an int for each hardware thread): +1 as a rank is placed, -1 as it exits. */
void map_charge(const struct map_rank *rank, int *load, int change);

void map_free(struct map *map); /* accepts NULL */

#endif
