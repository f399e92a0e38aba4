/* A job, which is one MPI_COMM_WORLD: its map, the state of its ranks, and the ways it can fail. */
#ifndef MUSTER_HNP_RUN_JOB_H
#define MUSTER_HNP_RUN_JOB_H

#include "hnp/base/format.h"
#include "hnp/run/job_spec.h"
#include "hnp/run/run.h"

struct rank {
    enum rank_state state;
    bool has_connected, has_aborted;
    bool left_in_order; /* it finalized, and then exited with 0 */
    int pid, node_rank;
    int status; /* once it has exited, as a shell would give it */
};

/* A job passes through these in order, and is freed once it has no rank left. */
enum job_phase {
    JOB_CONNECTING, /* its hosts are not all up */
    JOB_QUEUED,     /* it waits for room */
    JOB_PRELOADING, /* it is mapped and charged to the ledger; preloaded files are on their way */
    JOB_STARTING,   /* the plans are out */
    JOB_RUNNING,
};

enum plan_state {
    PLAN_SETTLED, /* not sent, or answered */
    PLAN_SENT,
    PLAN_FAILED, /* which accounts for its ranks' exits */
};

/* One for each host of the job's map. */
struct job_host {
    struct host *host;
    enum plan_state plan;
    struct strv notes; /* for the user, from its MSG_STARTED */
};

struct job {
    TAILQ_ENTRY(job) siblings;
    struct run *run;
    struct request *request; /* the run's */
    struct job_spec spec;
    enum job_phase phase;
    double since;       /* when the phase began */
    long tried_at;      /* the ledger's version when it last did not fit */
    bool awaits_repair; /* it fits only with hosts that are down */
    bool killed;

    bool spawned;
    struct message spawn;
    struct asker parent;
    char *refusal; /* why a spawn failed, for the reply once its ranks are gone */

    /* From the map on. */
    int number, universe;
    int offset; /* how many ranks the run's earlier jobs had */
    char *name;
    char *description; /* the head of its MSG_JOB */
    struct map *map;
    struct job_host *hosts;
    struct rank *ranks;
    int living, starting_hosts;
    int connected; /* ranks in that state now */
    int absent;    /* a rank that exited without ever connecting; -1 for none */
    int departed;  /* any rank that exited; -1 for none */
    double connected_since;
};

/* A new job is the run's, and must be given its spec, which it takes, before the next turn.
 * A spawned one answers `asker` once, whatever becomes of it. */
struct job *job_create(struct run *run);
struct job *job_create_spawned(struct job *parent, const struct message *spawn, struct asker asker);
void job_set_spec(struct job *job, const struct job_spec *spec);
void job_free(struct job *job);

void job_enter(struct job *job, enum job_phase phase);
void job_note_try(struct job *job);
void job_await_repair(struct job *job, bool awaits);

/* Takes the map, whose hosts are `hosts`. From here on the job has a number and holds slots. */
void job_set_map(struct job *job, struct map *map, struct host *const *hosts);
void job_set_plan_state(struct job *job, int host_index, enum plan_state state);
void job_add_notes(struct job *job, int host_index, const struct strv *notes);
void job_drop_keeper(struct job *job, const struct keeper_ref *keeper);

void job_rank_started(struct job *job, int rank, int pid);
void job_rank_aborted(struct job *job, int rank);
void job_set_rank_state(struct job *job, int rank, enum rank_state state); /* short of its exit */
void job_rank_exited(struct job *job, int rank, int status);

/* Such a job starts nothing more, and the exits of what it did start are no news. */
bool job_is_killing(const struct job *job);
void job_kill(struct job *job, int grace_ms);

/* The job cannot be started. A first job fails its run with `status`. A spawn is answered with an
 * error once whatever it started is gone, and the run goes on. */
void job_refuse(struct job *job, int status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Ends the run, or under --keep-going only the job. */
void job_fail(struct job *job, int status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

struct host *job_host_of(const struct job *job, int rank);
int job_host_index(const struct job *job, const struct host *host); /* -1 if it is not mapped */

/* The keeper of the map's host `index`; NULL if that has none of the job's ranks, or is gone. */
struct keeper_ref *job_keeper(const struct job *job, int index);

struct label format_rank(const struct job *job, int rank);            /* "rank 1 of job 2 on n2" */
struct label format_ranks(const struct job *job, struct ints *ranks); /* sorts them */

#endif
