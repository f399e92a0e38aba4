/* The jobs that a keeper has been told of, and its own ranks of them. The keeper owns its jobs. */
#ifndef MUSTER_DAEMON_JOB_H
#define MUSTER_DAEMON_JOB_H

#include "daemon/keeper.h"

struct rank {
    struct local_job *job;
    const struct plan_rank *plan;
    enum rank_state state;
    pid_t pid;
    struct pmi_client *pmi; /* NULL unless its PMI socket is open */
    struct reader *reader;  /* NULL unless it is owed stdin */
    bool used_pmix;
    bool killed; /* it was told to die before it began to exit */
};

struct local_job {
    TAILQ_ENTRY(local_job) link;
    struct keeper *keeper;
    const struct job_message *spec;
    const struct plan_message *plan; /* NULL while it has no ranks here */
    struct message spec_message, plan_message;

    struct rank *ranks; /* in the plan's order */
    int rank_count;
    int unfinished;        /* ranks not yet reported as exited */
    struct launch *launch; /* NULL unless ranks are waiting to start */
    struct strv defaults;  /* the settings that muster gave its ranks where the user gave none */

    struct event *kill_timer; /* NULL until it is told to die */
    double kill_time;

    struct pmi_server *pmi;
    bool known_to_pmix;
};

/* Both keep the decoded message, and leave an empty one in its place. */
void local_job_create(struct keeper *keeper, struct message *message);
int local_job_take_plan(struct local_job *job, struct message *message, struct error *err);

void local_job_free(struct local_job *job);

/* All three return NULL for one that is not here. */
struct local_job *local_job_numbered(const struct keeper *keeper, int number);
struct local_job *local_job_named(const struct keeper *keeper, const char *name);
struct rank *local_job_rank(const struct local_job *job, int number);

void local_job_signal(struct local_job *job, int number);

/* Cancels the ranks not yet started; the rest get SIGTERM, and SIGKILL after the grace. */
void local_job_kill(struct local_job *job, int grace_ms);

void rank_started(struct rank *rank, pid_t pid);

/* Reports RANK_CONNECTED or RANK_FINALIZED, unless the rank has exited. */
void rank_report(struct rank *rank, enum rank_state state);

/* Has the HNP end the run, because the rank sent garbage or cannot be served. */
void rank_condemn(struct rank *rank, const char *why);

/* Reports the exit, after all else that the rank had to say. */
void rank_finish(struct rank *rank, int code, int signal);

/* Takes the wait status of any child; that of a mere orphan is dropped. */
void rank_reaped(struct keeper *keeper, pid_t pid, int status);

struct sender rank_sender(const struct rank *rank);

#endif
