/* What the HNP knows. The head owns its nodes and runs; a run owns its jobs, seats and posts.
 * Only the files of this folder, and tests, look inside. */
#ifndef MUSTER_HNP_CORE_STATE_H
#define MUSTER_HNP_CORE_STATE_H

#include <sys/queue.h>

#include "hnp/core/head.h"
#include "mapper/steps/map.h"
#include "util/alloc.h"
#include "util/table.h"

/* DOWN -> CONNECTING -> GREETED -> UP, and from any of them back to DOWN. */
enum node_state {
    NODE_DOWN,
    NODE_CONNECTING,
    NODE_GREETED, /* its topology is still to come */
    NODE_UP,
};

/* A host and its line in the ledger. It lives as long as the head, so pointers to it never dangle.
 */
struct node {
    struct head *head;
    int index;
    char *name, *user;
    int port;
    struct strv aliases;
    bool may_be_twin;  /* added late, so perhaps a known host under another name */
    struct node *twin; /* it was: that node stands for this one */

    enum node_state state;
    struct link *link;
    char *problem; /* why it last went down; NULL again once it is up */
    double opened_at, login_seconds;
    bool pausing; /* it has yet to confirm that it will sit out a stop of the HNP */

    char *account; /* as its daemon gave it, or NULL */
    char *machine, *architecture, *topology_hash;
    int daemon_pid;
    const struct topology *topology; /* outlasts a loss */

    int in_use;        /* living ranks of all runs */
    int *load;         /* of each hardware thread */
    int claims, posts; /* the link is closed when nothing needs it */
    bool was_mapped;

    /* In a standing cluster. */
    bool member, leaving;
    struct host_slots slots;
    double retry_at, retry_delay;
};

/* Hosts that a job or command is waiting for, with the slots that it states for them. */
struct claim {
    struct node *node;
    struct host_slots slots;
};

struct claims {
    struct claim *items;
    int count;
};

/* What a run's own host lists grant it on a node. */
struct share {
    bool listed;
    struct host_slots slots;
    int added; /* slots that its spawns added, which also raise a standing cluster's limit for it */
};

/* A run's keeper on a node. */
struct post {
    struct run *run;
    struct node *node;
    bool ending;
    struct table told;       /* the names of the jobs that it has been sent */
    int owed[FRAME_MESSAGE]; /* output credit not yet returned */
    int window;
    int plans, plans_drained; /* equal while it holds no output that we lack */
    bool takes_stdin;
    int stdin_in_flight;
    int file; /* the preloaded file being sent */
    off_t file_offset;
    int awaited_reply;    /* the id of our MSG_FILE or MSG_PROBE; 0 for none */
    struct message probe; /* the answer to that probe */
};

/* A run's part of a node's line in the ledger. */
struct seat {
    struct share share;
    int in_use;
    bool *node_ranks; /* which are taken */
    int node_rank_count, lowest_free;
    struct post *post;
};

/* Who is owed the reply to a request. */
struct asker {
    struct post *post; /* NULL once it is gone */
    int id;
};

struct rank {
    enum rank_state state;
    bool has_connected, has_aborted, in_barrier;
    int pid, node_rank;
    int status; /* once it has exited, as a shell would give it */
};

/* A job passes through these in order, and is freed once it has no rank left. One that fails at any
 * stage is doomed: it starts nothing more, and what it did start is killed. */
enum job_phase {
    JOB_CONNECTING, /* its hosts are not all up */
    JOB_QUEUED,     /* it waits for room */
    JOB_LOADING,    /* it is mapped and charged to the ledger; preloaded files are on their way */
    JOB_STARTING,   /* the plans are out */
    JOB_RUNNING,
};

struct program {
    struct strv argv, env;
    char *cwd, *path;
    bool cwd_is_default;
    struct ints soft; /* the sizes that a spawn would settle for, ascending; empty for only one */
};

/* One for each host of the job's map. */
struct job_host {
    struct node *node;
    bool starting; /* its plan is unanswered */
    bool excused;  /* its plan failed, which accounts for its ranks' exits */
    int gets;      /* requests for PMI keys since they were last withheld */
};

/* PMI's barrier, and the keys for hosts that have to ask. */
struct barrier {
    int entered;
    double since;
    struct text puts;        /* all of them, in order */
    size_t released, stored; /* how many bytes of those are visible, and are in the store */
    struct table store;
};

struct job {
    TAILQ_ENTRY(job) siblings;
    struct run *run;
    enum job_phase phase;
    double since; /* when the phase began */
    struct map_request request;
    struct program *programs; /* one for each of the request's */
    struct claims claims;     /* the hosts it brings to the run */
    long tried_at;            /* the ledger's version when it last did not fit */
    bool awaits_repair;       /* it fits only with hosts that are down */

    bool spawned;
    struct message spawn;
    struct asker parent;
    bool parent_waits; /* for the children's MPI_Init */
    char *refusal;     /* why a spawn failed, for the reply once its ranks are gone */

    /* From the map on. */
    int number;
    char *name;
    struct map *map;
    struct job_host *hosts;
    struct rank *ranks;
    int living, starting_hosts;
    int connected; /* ranks in that state now */
    int absent;    /* a rank that exited without ever connecting; -1 for none */
    int departed;  /* any rank that exited; -1 for none */
    double connected_since;
    bool doomed; /* it is being killed, so its exits are no news */
    int universe;
    char *description; /* the head of its MSG_JOB */
    struct barrier barrier;
};

enum run_phase {
    RUN_ACTIVE,
    RUN_CLOSING, /* its jobs are over, and its keepers are cleaning up */
};

enum milestone {
    AT_SUBMIT,
    AT_HOSTS_UP,
    AT_MAPPED,
    AT_STARTED,
    AT_EXITED,
    MILESTONE_COUNT,
};

/* Ranks of one job that failed the same way under --keep-going. */
struct failure {
    int job;
    char *what;
    struct ints ranks;
    struct strv hosts;
};

struct run {
    TAILQ_ENTRY(run) siblings;
    struct head *head;
    int id;
    char *name;
    const struct options *options;
    void *client;
    bool client_lost;
    enum run_phase phase;
    bool begun;

    TAILQ_HEAD(, job) jobs;
    int last_job;
    struct seat *seats; /* by node index; reach them through run_seat() */
    int seat_count, post_count;
    bool whole_cluster;   /* it named no host, so every member is its to use */
    struct claims claims; /* of a command */
    struct strv preloads; /* paths */
    char *greeting;       /* the head of its MSG_RUN */
    int window;           /* in that */

    int status;
    bool failed, killed, interrupted, stopped, stop_confirmed;
    char *verdict; /* the failure's message, held back for a moment so that it follows the output */
    bool verdict_is_echo; /* it may only be a consequence of a death that we have yet to hear of */
    double verdict_at, give_up_at, stopped_at;
    struct failure *failures;
    int failure_count;

    long unwritten[FRAME_MESSAGE]; /* output that the client has not confirmed */
    int stdin_credit;              /* what the client may still send */
    struct table topics;           /* of the log messages shown */
    double progress_at, close_notice_at;
    bool shows_progress, told_of_slow_close;

    double times[MILESTONE_COUNT];
    long plan_bytes, sent_bytes;
};

struct head {
    struct head_io io;
    struct head_settings settings;
    double now, next_deadline;

    struct node **nodes;
    int node_count;
    struct table nodes_by_name, nodes_by_machine;
    struct table topologies;     /* by hash */
    struct table topology_asked; /* hash to the node that is to send it */
    long ledger_version;         /* changes whenever a job that did not fit might */
    double heartbeat_at, listening_since;
    int pausing_nodes;

    TAILQ_HEAD(, run) runs;
    struct table jobs_by_name;
    int last_run, last_request, last_context;
    bool starting, stopping;

    TAILQ_HEAD(, collective) collectives;
    TAILQ_HEAD(, fetch) fetches;
    TAILQ_HEAD(, name) names;
    TAILQ_HEAD(, lookup) lookups;
};

/* TAILQ_FOREACH for a loop that may remove the current element. All our lists use `siblings`. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is declared here */
#define EACH_SAFELY(item, list)                                                                    \
    for (__typeof__(TAILQ_FIRST(list)) item = TAILQ_FIRST(list), item##_next;                      \
         (item) && (item##_next = TAILQ_NEXT(item, siblings), true); (item) = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Whether `when` has come. If not, the head is advanced again by then. */
bool head_is_due(struct head *head, double when);

/* Notes the time of an event and asks for an advance. */
void head_stir(struct head *head);

void head_log(struct head *head, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The next of a series that stays positive, however long the head lives. */
int next_id(int *last);

#endif
