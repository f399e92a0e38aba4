/* What map_job() works with while it builds a map; nothing outside mapper/ sees it. The steps:
 *
 *     defaults.c   fill in the policy
 *     select.c     find the hosts that the request may use, and how much room each has
 *   then for each program
 *     share.c      decide how many ranks each host takes, or
 *     turns.c      follow a list that gives each rank's host (seq, rankfile, Hydra)
 *     place.c      give each rank an object of its host, and bind it
 *     number.c     put the ranks in order
 *
 * The first two steps of a program leave a host in each map_rank, in mapping order. */
#ifndef MUSTER_MAPPER_STEPS_JOB_H
#define MUSTER_MAPPER_STEPS_JOB_H

#include "mapper/policy/merge.h"
#include "mapper/steps/map.h"
#include "mapper/steps/shape.h"
#include "util/table.h"

/* One host of the pool. Its limits count this job's ranks, with the living ones taken off. */
struct site {
    const struct pool_host *host;
    struct shape *shape; /* NULL unless the job may use the host */
    enum level level;    /* of the objects that ranks are mapped to; the node when there are none */

    int by_default; /* ranks when there is no -n */
    int firm;       /* slots asked for in so many words, which are filled first */
    int room;       /* ranks that fit without oversubscribing it */
    int most;       /* ranks that it may take at all */
    int overdrawn;  /* living ranks beyond its slots */

    int placed;    /* ranks of this job so far */
    int first_use; /* 1 for the first host to take a rank, and so on; 0 before that */
    int pending;   /* ranks of this program that it has yet to place */
    int cursor;    /* the object whose turn it is */

    int *load; /* ranks on each CPU, living ones included; see site_load() */
    int floor; /* a CPU with no more load than this is free: it rises as overloading goes on */
    enum unbound_reason unbound;
};

struct job {
    const struct map_request *request;
    const struct map_policy *policy; /* the map's */
    struct map *map;
    enum level unit;  /* a CPU is a core or a hardware thread */
    int width;        /* CPUs for each rank */
    bool asked;       /* the user chose the binding, so it may move ranks or refuse them */
    bool takes_turns; /* ranks wrap round the list as under Hydra */

    struct site *sites;   /* one for each host of the pool */
    struct site **usable; /* those that the job may use, in the request's order */
    int usable_count;
    int used_count;
    struct table by_name; /* sites, under their aliases too */
    struct table shapes;

    /* share.c's reading of the list that programs have in common, which may serve thousands. */
    struct share *common_shares;
    int common_share_count;
};

/* The ranks of one program, while they are being mapped. */
struct batch {
    int program;
    int first, count;             /* in the map's ranks */
    const struct host_list *list; /* its program_list() */
    int earlier;                  /* ranks that the programs before it took from that list */
};

/* defaults.c. The default binding depends on the number of ranks, which may depend on the rest. */
void default_mapping(struct job *job);
void default_binding(struct job *job, int rank_count);
const char *why_count(const struct job *job);

/* select.c */
int select_sites(struct job *job, struct error *err);
struct site *usable_site(const struct job *job, const char *name); /* or NULL */
bool may_oversubscribe(const struct job *job, const struct site *site);
void site_add_rank(struct job *job, struct site *site, struct map_rank *rank);

/* share.c and turns.c. The counts are those of a program without -n. */
long long shared_count(struct job *job);
int share_ranks(struct job *job, const struct batch *batch, struct error *err);
int listed_count(const struct job *job);
int follow_lines(struct job *job, const struct batch *batch, struct error *err);
int follow_turns(struct job *job, const struct batch *batch, struct error *err);

/* refusal.c. Each says why hosts cannot take the ranks `wanted` of them, and returns -1. */
int refuse_room(struct job *job, struct site *const *sites, int count, int wanted,
                struct error *err);
int refuse_slots(const struct job *job, struct site *const *sites, int count, int wanted,
                 struct error *err);
int refuse_binding(const struct job *job, const struct site *site, struct error *err);

/* place.c. How many more ranks the binding lets a host take. At a pinch, a rank's CPUs may come
 * from two packages, and a default binding may give way to the living ranks. */
int site_capacity(const struct job *job, struct site *site, bool at_a_pinch);
int site_idle_capacity(const struct job *job, const struct site *site);
int place_rank(struct job *job, int index, struct error *err);

/* number.c */
void number_ranks(const struct job *job, const struct batch *batch);

#endif
