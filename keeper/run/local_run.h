/* The jobs of one `muster` command, and those of their ranks that are on this host. The run owns
 * its jobs, and a job its ranks. Each change of a rank's state after its start is reported to the
 * HNP. Other modules change these structs only through the functions below. */
#ifndef MUSTER_KEEPER_RUN_LOCAL_RUN_H
#define MUSTER_KEEPER_RUN_LOCAL_RUN_H

#include <sys/resource.h>

#include "keeper/run/paths.h"
#include "keeper/run/run_files.h"
#include "keeper/run/uplink.h"
#include "util/os/resource_limits.h"
#include "util/table.h"
#include "util/topology/topology.h"

struct local_host {
    struct topology *topology;
    struct rlimit descriptors; /* the ranks' limit */
    char *command;             /* for $MUSTER_COMMAND; the daemon owns it */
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
    struct strv env;                  /* the environment that all ranks start from */
    struct strv libraries;            /* the folders of shipped libraries */
    struct strv shown;                /* the head's paths at which shipped files are shown */
    char *tool_path;                  /* PATH with the shipped folders; or NULL */
    struct directory_paths directory; /* set by keeper/files/directory.c */
    bool has_own_mounts;              /* likewise; the keeper can then serve no other run */
    TAILQ_HEAD(, local_job) jobs;
    struct table living; /* ranks, by pid */
};

/* What keeper/debug/usage.c has seen of a rank. It changes this struct itself. */
struct rank_meter {
    double started_at, looked_at;
    unsigned long ticks; /* of CPU time, at the last look */
    int running;         /* threads that were running or ready to, at the last look */
    int looks, crowded_looks;
    struct total_usage total; /* zeroed without --report-usage */
};

struct local_rank {
    struct local_job *job;
    const struct plan_rank *plan;
    enum rank_state state;
    pid_t pid;
    bool used_pmix;
    bool has_finalized; /* as libpmix sees it, which may be later than its state says */
    bool is_held;       /* stopped at its start, for a debugger */
    bool killed;        /* it was still running when its job was killed */
    struct rank_meter meter;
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
    bool unbound;               /* another muster had its CPUs, so its ranks are not bound */
    bool knows_parent;          /* a rank has asked for the port of the job's parent */
    struct ints tunnel_checked; /* the set of programs that static_check_find() has seen */
    struct strv defaults;       /* the variables from local_job_set_default() */

    struct event *kill_timer; /* NULL until the job is killed */
    double kill_time;
};

/* These three take over the decoded message, and leave an empty one in its place. */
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
void local_run_set_tool_path(struct local_run *run, const char *path);

/* Whether the hard limit on open files is too low for the ranks; and the error text for that
 * case. */
bool local_run_lacks_descriptors(const struct local_run *run);
void local_run_explain_descriptors(const struct local_run *run, struct error *err);

/* All three return NULL if this host has no such job or rank. `job` may be NULL. */
struct local_job *local_job_numbered(const struct local_run *run, int number);
struct local_job *local_job_named(const struct local_run *run, const char *name);
struct local_rank *local_job_rank(const struct local_job *job, int number);

/* Whether the job has more than one rank, or was spawned. */
bool local_job_has_peers(const struct local_job *job);

/* Whether the job has peers and is offered PMI or PMIx, so that an MPI rank which runs as a
 * singleton is an error. */
bool local_job_expects_connections(const struct local_job *job);

struct local_rank *local_run_rank(const struct local_run *run, pid_t pid); /* living; or NULL */

/* Removes the pid from `living` and returns its rank, or NULL for a child that is not a rank. */
struct local_rank *local_run_reap(struct local_run *run, pid_t pid);

/* Sets the variable in `env` unless it is set already, and then records it in job->defaults. */
void local_job_set_default(struct local_job *job, struct strv *env, const char *name,
                           const char *value);
void local_job_set_defaults(struct local_job *job, struct strv *env,
                            const struct strv *entries); /* NAME=value */
void local_job_signal(struct local_job *job, int number);
void local_job_note_directory(struct local_job *job,
                              const char *directory); /* once for each program, in order */
void local_job_unbind(struct local_job *job);         /* before any rank has started */

/* The ranks that have started get SIGTERM, and SIGKILL after the grace. */
void local_job_kill(struct local_job *job, int grace_ms);

/* The latest time at which SIGKILL is due for a killed rank whose process group still has members;
 * 0 if there is no such rank. */
double local_run_grace_end(const struct local_run *run);

void local_rank_started(struct local_rank *rank, pid_t pid);
void local_rank_note_resumed(struct local_rank *rank);
void local_rank_resume(struct local_rank *rank); /* if it is held */

/* Reports RANK_CONNECTED or RANK_FINALIZED, unless the rank has exited. */
void local_rank_report(struct local_rank *rank, enum rank_state state);

/* Call this when the rank has read its parent's port by PMI. */
void local_rank_note_parent(struct local_rank *rank);

/* Has the HNP end the run, because the rank sent garbage or cannot be served. */
void local_rank_abort(struct local_rank *rank, const char *why);

/* Where the rank was started; "." while its job is still starting. */
const char *local_rank_directory(const struct local_rank *rank);
void local_rank_exited(struct local_rank *rank, int wait_status, const char *memory_kill);
void local_rank_note_pmix(struct local_rank *rank, bool has_finalized); /* at each of its upcalls */
void local_rank_send(const struct local_rank *rank, struct message message);
struct sender local_rank_sender(const struct local_rank *rank);

#endif
