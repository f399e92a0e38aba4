/* A job, which is one MPI_COMM_WORLD: its map, the state of its ranks, and the ways it can fail. */
#ifndef MUSTER_HNP_RUN_JOB_H
#define MUSTER_HNP_RUN_JOB_H

#include "hnp/base/format.h"
#include "hnp/files/delivery.h"
#include "hnp/network/search.h"
#include "hnp/run/job_spec.h"
#include "hnp/run/run.h"

struct rank {
    enum rank_state state;
    bool has_connected, has_aborted;
    bool left_in_order; /* it finalized, and then exited with 0 */
    bool is_lent;       /* its slot exists only while it lives */
    int pid, node_rank;
    int status; /* once it has exited, as a shell would give it */
};

/* A job passes through these in order, and is freed once it has no rank left. */
enum job_phase {
    JOB_CONNECTING, /* its hosts are not all up */
    JOB_QUEUED,     /* it waits for room */
    JOB_PRELOADING, /* it is mapped and charged to the ledger; probes or files are under way */
    JOB_STARTING,   /* the plans are out */
    JOB_RUNNING,
};

/* One for each host of the job's map. */
struct job_host {
    struct host *host;
    struct job *job;
    struct call plan;     /* open until the host has started its ranks, or failed to */
    bool failed_to_start; /* so its ranks' exits are not reported again */
    struct strv notes;    /* for the user, from the reply to its plan */
};

/* The wait of a job that fits, but only by using a host that is not ready for it. */
struct host_wait {
    const struct host *host; /* one such host; NULL when the job does not wait */
    double since, next_look;
    bool was_mentioned;
};

/* How far hnp/report/display.c has got. */
struct display_progress {
    int kind, part;
    char *description; /* the MSG_JOB that is printed with every plan */
};

struct job {
    TAILQ_ENTRY(job) siblings;
    struct run *run;
    struct request *request; /* the run's */
    struct job_spec spec;
    enum job_phase phase;
    double since;       /* when the phase began */
    long tried_at;      /* the ledger's version when it last did not fit */
    bool has_waited;    /* for room, after such a try */
    double next_try_at; /* the earliest retry, unless a job ends before */

    bool had_last_try; /* a spawn: its last try came after its wait for slots ran out */
    double asked_at;   /* when it was asked for */
    long logins;       /* `host_news.logins` when it was created */
    struct host_wait wait;
    bool awaits_repair; /* it fits only with hosts that are down */
    bool is_restart;    /* it is the first job of a later attempt */
    bool has_skipped;   /* hosts, under --skip-unreachable */
    bool killed;
    struct sources *sources; /* the files to send, until they are delivered */
    struct delivery *delivery;
    struct call flush; /* a spawn waits until what its parent has written is home */
    bool has_flushed, has_found_files, has_listed_again;
    bool has_own_files; /* as in struct plan_message */

    bool spawned;
    bool has_trusted_parent; /* see registry_trusts() */
    bool has_met_parent;     /* spawn: has connected to its parent, or never will */
    int names_read;          /* lookups of names that it published, until `has_met_parent` */
    bool is_joined;          /* the HNP has seen it complete a PMIx connect */
    struct message spawn;
    struct asker parent;
    char *refusal; /* why it could not start; a spawn's parent gets this as the error */

    /* These are set when the job is mapped. */
    int number, universe;
    int offset; /* how many ranks the run's earlier jobs had */
    char *name;
    char *description; /* the JSON of its MSG_JOB */
    struct network_search search;
    bool has_network; /* the search is over, and the job has been displayed */
    struct display_progress shown;
    struct map *map;
    struct job_host *hosts;
    struct rank *ranks;
    int living, starting_hosts;
    bool has_finished_rank;   /* a rank has finalized and exited with 0 */
    bool has_failed_rank;     /* a rank that called MPI_Init has ended otherwise */
    int connected, finalized; /* ranks in those states now */
    int absent;               /* a rank that exited without ever connecting; -1 for none */
    int departed;             /* any rank that exited; -1 for none */
    double connected_since;
    struct ports_reply ports; /* for --torch, on the host of rank 0; 0 until they are known */
    struct call ports_call;
};

/* The run owns a new job. Before the next turn, call job_set_spec(), which takes over what the spec
 * points to. A spawned job answers `asker` exactly once, whatever becomes of it. */
struct job *job_create(struct run *run);
struct job *job_create_spawned(struct job *parent, const struct message *spawn, struct asker asker);
void job_set_spec(struct job *job, const struct job_spec *spec);
void job_free(struct job *job);

/* Call each until it returns true. On failure they refuse the job. The second needs a map, and
 * first passes to `blame` a host that is at fault. */
bool job_find_files(struct job *job);
bool job_deliver_files(struct job *job, void (*blame)(struct job *job, struct host *host));

bool job_await_ports(struct job *job); /* for --torch; true once the ports are known */

void job_enter(struct job *job, enum job_phase phase);
void job_await_host(struct job *job, const struct host *host); /* NULL ends the wait */

/* Takes the map, numbers the job, and charges its ranks to the ledger. `hosts` and `lent` are
 * indexed like the map's hosts; `lent` counts the ranks on each that get a slot made just for
 * them. */
void job_set_map(struct job *job, struct map *map, struct host *const *hosts, const int *lent);

void job_note_name_read(struct job *job); /* a lookup has found a name that it published */
void job_set_rank_state(struct job *job, int rank, enum rank_state state); /* not for its exit */
void job_rank_exited(struct job *job, int rank, int status);

/* A job that is being killed starts nothing more, and its ranks' exits are not reported. */
bool job_is_killing(const struct job *job);
void job_kill(struct job *job, int grace_ms);

/* The job cannot be started. A first job fails its run with `status`. A spawn is answered with an
 * error once whatever it started is gone, and the run goes on. */
void job_refuse(struct job *job, int status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Ends the run, or under --keep-going only the job. */
void job_fail(struct job *job, int status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* As job_fail(), for a rank whose MPI_Comm_spawn can neither succeed nor be given an error. */
void job_fail_parent(struct job *job, int rank);

bool job_adapts(const struct job *job); /* whether it does without the hosts that are not there */
bool job_holds(const struct job *job, int rank); /* whether the rank waits for a debugger */
struct host *job_host_of(const struct job *job, int rank);
int job_host_index(const struct job *job, const struct host *host); /* -1 if it is not mapped */

/* The keeper of the map's host `index`; NULL if that has none of the job's ranks, or is gone. */
struct keeper_ref *job_keeper(const struct job *job, int index);

struct label format_rank(const struct job *job, int rank);            /* "rank 1 of job 2 on n2" */
struct label format_ranks(const struct job *job, struct ints *ranks); /* sorts them */

#endif
