/* The jobs of one `muster` command, and those of their ranks that are on this host. A rank's
 * changes of state are reported to the HNP. Other modules only read these structs. */
#ifndef MUSTER_KEEPER_RUN_LOCAL_RUN_H
#define MUSTER_KEEPER_RUN_LOCAL_RUN_H

#include <sys/resource.h>

#include "keeper/run/run_files.h"
#include "keeper/run/uplink.h"
#include "util/os/resource_limits.h"
#include "util/table.h"
#include "util/topology/topology.h"

struct local_host {
    struct topology *topology;
    struct rlimit descriptors; /* the ranks' limit */
    char glibc[16];            /* the version of the host's own */
};

struct local_run {
    struct event_base *base;
    struct uplink *uplink;
    struct run_files *files;
    struct local_host host;
    struct resource_limits limits; /* of the ranks */
    const struct run_message *spec;
    struct message message;
    struct strv env;                 /* that of every rank, before its program's and its own */
    struct strv libraries;           /* the folders of those that were shipped */
    struct table shared_directories; /* for relocation_sees_programs() */
    TAILQ_HEAD(, local_job) jobs;
    struct table living; /* ranks, by pid */
};

struct local_rank {
    struct local_job *job;
    const struct plan_rank *plan;
    enum rank_state state;
    pid_t pid;
    bool used_pmix;
    bool has_finalized; /* as libpmix sees it, which may be later than its state says */
    bool is_held;       /* stopped at its start, for a debugger */
    bool killed;        /* it was told to die before it began to exit */
};

struct local_job {
    TAILQ_ENTRY(local_job) siblings;
    struct local_run *run;
    const struct job_message *spec;
    const struct plan_message *plan; /* NULL while it has no ranks here */
    struct message spec_message, plan_message;

    struct local_rank *ranks; /* in the plan's order */
    int rank_count;
    int unfinished;             /* ranks not yet reported as exited */
    struct strv directories;    /* where each program started, or "" */
    bool unbound;               /* its plan has lost its CPUs */
    bool knows_parent;          /* a rank has asked for the port of the job's parent */
    struct ints tunnel_checked; /* the programs that were, for --network ssh, as their first rank
                                   connected */
    struct strv defaults; /* the settings that muster gave its ranks where the user gave none */

    struct event *kill_timer; /* NULL until it is told to die */
    double kill_time;
};

/* These three keep the decoded message, and leave an empty one in its place. */
struct local_run *local_run_create(struct event_base *base, struct uplink *uplink,
                                   struct run_files *files, struct local_host host,
                                   struct message *message);
void local_job_create(struct local_run *run, struct message *message);
int local_job_take_plan(struct local_job *job, struct message *message, struct error *err);

void local_run_free(struct local_run *run); /* after its jobs */
void local_job_free(struct local_job *job);

/* Both tell the keeper's own libpmix where shipped files are. */
void local_run_add_libraries(struct local_run *run, const struct strv *folders);
void local_run_set_variable(struct local_run *run, const char *name, const char *value);

/* Whether the hard limit is too low for the ranks; and the message for when it is. */
bool local_run_lacks_descriptors(const struct local_run *run);
void local_run_explain_descriptors(const struct local_run *run, struct error *err);

/* All three return NULL for one that is not here. */
struct local_job *local_job_numbered(const struct local_run *run, int number);
struct local_job *local_job_named(const struct local_run *run, const char *name);
struct local_rank *local_job_rank(const struct local_job *job, int number);

/* Whether each of its ranks has others in the run: in this job, or in a parent. */
bool local_job_has_peers(const struct local_job *job);

/* Whether its ranks would be wrong to take themselves for worlds of their own. */
bool local_job_expects_connections(const struct local_job *job);

bool local_run_has_rank(const struct local_run *run, pid_t pid);

/* Removes the pid from the living. NULL for a child that is no rank. */
struct local_rank *local_run_reap(struct local_run *run, pid_t pid);

/* Sets a variable that the user has not, and notes it among the job's defaults. */
void local_job_set_default(struct local_job *job, struct strv *env, const char *name,
                           const char *value);
void local_job_set_defaults(struct local_job *job, struct strv *env,
                            const struct strv *entries); /* NAME=value */
void local_job_signal(struct local_job *job, int number);
void local_job_note_directory(struct local_job *job,
                              const char *directory); /* of the next program */
void local_job_unbind(struct local_job *job);         /* before any rank has started */

/* The ranks that have started get SIGTERM, and SIGKILL after the grace. */
void local_job_kill(struct local_job *job, int grace_ms);

/* When the last grace ends of those that a process in a rank's group is still using; or 0. */
double local_run_grace_end(const struct local_run *run);

void local_rank_started(struct local_rank *rank, pid_t pid);
void local_rank_note_resumed(struct local_rank *rank);
void local_rank_resume(struct local_rank *rank); /* if it is held */

/* Reports RANK_CONNECTED or RANK_FINALIZED, unless the rank has exited. */
void local_rank_report(struct local_rank *rank, enum rank_state state);
void local_rank_note_parent(struct local_rank *rank); /* it has read what its parent put for it */

/* Has the HNP end the run, because the rank sent garbage or cannot be served. */
void local_rank_abort(struct local_rank *rank, const char *why);

/* Where the rank was started; "." while its job is still starting. */
const char *local_rank_directory(const struct local_rank *rank);
void local_rank_exited(struct local_rank *rank, int wait_status);
void local_rank_note_pmix(struct local_rank *rank, bool has_finalized); /* at each call of its */
void local_rank_send(const struct local_rank *rank, struct message message);
struct sender local_rank_sender(const struct local_rank *rank);

#endif
