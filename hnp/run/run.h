/* A run: one invocation that starts ranks. It owns its first job, the jobs spawned from it, and the
 * ledger and files that they share. */
#ifndef MUSTER_HNP_RUN_RUN_H
#define MUSTER_HNP_RUN_RUN_H

#include "hnp/files/collection.h"
#include "hnp/files/sources.h"
#include "hnp/hosts/ledger.h"
#include "hnp/network/run_network.h"
#include "hnp/run/failures.h"
#include "hnp/run/remains.h"
#include "hnp/run/request.h"
#include "mapper/display/run_map.h"

enum milestone {
    AT_HOSTS_UP,
    AT_MAPPED,
    AT_STARTED,
    AT_EXITED,
    MILESTONE_COUNT,
};

/* For --report-usage: a rank that has exited. */
struct usage_record {
    struct sender who;
    const struct host *host;
    struct total_usage used;
};

/* For --map-svg: the picture of the whole run. */
struct run_picture {
    struct run_map jobs;
    bool is_stale; /* a job has been added since it was last saved */
    double saved_at;
};

/* An attempt is one first job with its spawns. hnp/launch/attempts.c keeps this state. */
struct attempts {
    int number;    /* from 1; an attempt that sent no plan does not count */
    int restarts;  /* how many of --max-restarts are spent */
    int retries;   /* attempts in a row that lost a host before they had started */
    bool is_later; /* an earlier attempt has ended */
    bool has_run;  /* ranks of some attempt have started */

    /* Of the current attempt. */
    bool has_job, has_sent_plans;
    bool is_under_way;   /* it has started on all its hosts */
    bool has_lost_host;  /* one that was in use, or any while the ranks were being killed */
    bool has_unfit_host; /* see attempt_blame() */
    bool is_resizing;    /* its ranks are killed to make way for another size */
    bool is_last;        /* its wait for hosts has run out */

    double lost_at;       /* when a host was last lost */
    double begin_at;      /* the earliest time for the next one's job */
    double waiting_since; /* valid with `awaited` */
    int cleared_hosts;    /* so many leading hosts are clear of the last one */
    char *awaited;        /* what the user was last told that the job waits for; or NULL */
};

/* For hnp/launch/resize.c. */
struct pool_watch {
    long seen;                /* run_pool_version() */
    double first_at, last_at; /* of the changes that have yet to be judged; 0 for none */
    double next_look;         /* at the hosts that are reconnecting */
};

struct run {
    struct request request;
    char id[RUN_ID_DIGITS + 1]; /* for the user; unlike `request.id`, unique among HNPs */
    bool is_detached;
    struct table *all_jobs; /* the mapped jobs of all runs, by name */
    TAILQ_HEAD(, job) jobs;
    struct attempts attempts;
    struct pool_watch watch;
    struct run_remains remains;
    struct sources *sources; /* the first attempt's files, kept for restarts */
    int death_status;        /* --with-ft: the last death's status, until a rank ends well */
    int last_job, ranks_so_far;
    int size; /* of its first job, once that is fixed; else 0 */
    struct ledger ledger;
    struct run_mirror mirror;
    struct collection collection;
    struct failures failures;
    struct run_network network;
    double times[MILESTONE_COUNT];
    struct run_picture picture;
    struct usage_record *usage; /* of this attempt */
    int usage_count;
    bool is_stalled; /* --stall-timeout has passed, and the stacks are on their way */
};

struct run *run_create(struct requests *list, struct table *all_jobs,
                       const struct submission *submission);
void run_finish(struct run *run); /* and frees it; no job or keeper may be left */

struct run *run_of(const struct request *request);                         /* NULL for a command */
struct run *run_with_id(const struct requests *list, const char *id);      /* or NULL */
int ranks_on_host(const struct request *request, const struct host *host); /* living ones */

/* Whether losing the host would cost the request nothing: no rank, no output and no results. */
bool request_is_idle_on(const struct request *request, const struct host *host);
bool requests_are_idle_on(const struct requests *list, const struct host *host);

/* --with-ft: fails the run unless a rank has exited successfully since the last death. */
void run_judge_deaths(struct run *run); /* call once the run has no job left */

void run_detach(struct run *run);        /* if the user asked for that */
void run_stay_attached(struct run *run); /* tells the client that the run ended undetached */

struct job *run_first_job(const struct run *run);            /* of this attempt; or NULL */
struct job *run_find_job(const struct run *run, int number); /* NULL once it has ended */
long run_pool_version(const struct run *run); /* changes when its job might get another size */
void run_mark(struct run *run, enum milestone milestone);

#endif
