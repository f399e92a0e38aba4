/* The control messages between muster's processes, each as a typed struct with a JSON form.
 *
 * To send one, fill in a `struct message` with borrowed pointers. A decoded message owns what it
 * points to until message_release(), but for `data`, which stays the frame's. Strings are any bytes
 * but NUL. Those marked optional may be NULL; the decoder guarantees all others, and that numbers
 * are not negative unless a comment gives that a meaning. It does not vouch for their sense.
 *
 * A request has an `id`, and gets one reply, unless the run ends first: see call.h. A reply has the
 * type and id of its request, and the body that is named below. Bytes in bulk are no messages: see
 * stream.h. Jobs are numbered from 1 within a run; their names are unique among runs.
 *
 * "Up" is towards the HNP (head node process), and "down" away from it. */
#ifndef MUSTER_TRANSPORT_PROTOCOL_MESSAGE_H
#define MUSTER_TRANSPORT_PROTOCOL_MESSAGE_H

#include "transport/protocol/frame.h"
#include "util/ranges.h"
#include "util/strv.h"
#include "util/topology/devices.h"

enum {
    PLAN_VERSION = 1
};

/* The daemon's first bytes; frames follow. A login shell's noise may come before it. */
#define DAEMON_MARKER "\nmuster daemon ready\n"

enum message_type {
    /* Between the HNP and a daemon, as run 0. */
    MSG_HELLO,     /* up, before all else */
    MSG_CONFIGURE, /* down; with an id it is a request, and the HNP's way to ping */
    MSG_HEARTBEAT, /* both ways. Down, before any run, it releases the lock of taken_cpus.h. */
    MSG_TOPOLOGY,  /* a request down; the reply's `text` is the encoded topology */
    MSG_DEVICES,   /* a request down; the reply is `devices` */

    /* From the HNP to a run's keeper. */
    MSG_RUN,       /* before all else: the daemon gives the run a keeper */
    MSG_JOB,       /* before a job's plan, or any reply that involves a job new to this host */
    MSG_PLAN,      /* a request to start these ranks; the reply is `started` */
    MSG_FORGET,    /* the job that `text` names has ended on all hosts */
    MSG_DEATH,     /* --with-ft: tell the ranks here that these have died */
    MSG_KILL,      /* also cancels ranks not yet started, which are reported as killed */
    MSG_OFFER,     /* a request: which of a job's shipped files does the host lack? */
    MSG_CHECK,     /* a request, for --check; the reply is `checked` */
    MSG_LISTENERS, /* a request: where does a rank listen for TCP? The reply is `listeners`. */
    MSG_PORTS,     /* a request to keep two TCP ports free for a rank; the reply is `ports` */
    MSG_DIAL,      /* a request to try TCP connections; the reply is `dialled` */
    MSG_STACKS,    /* a request; the reply is `stacks`, or REPLY_NOT_FOUND for want of libdw */
    MSG_END,       /* every rank has exited: end what they left, and clean up */

    /* From a keeper to the HNP. */
    MSG_RANK,
    MSG_ABORT,
    MSG_LOG,
    MSG_GET,        /* PMI, a request; the reply is `found`, and may have all puts as data */
    MSG_COLLECTIVE, /* PMIx, a request; the reply is `joined`, with the data of all hosts or none */
    MSG_SPAWN,      /* a request; the reply is `spawned` */
    MSG_PUBLISH,    /* a request */
    MSG_LOOKUP,     /* a request; the reply is `found` */
    MSG_UNPUBLISH,  /* a request; with no keys, for all that the rank published */
    MSG_LIST_JOBS,  /* a request; the reply's `text` names the run's jobs, joined by commas */
    MSG_DRAINED,    /* no rank is left, and all their output has been sent */
    MSG_DONE,       /* the keeper has left the run. The daemon sends it, also for a dead keeper. */

    /* Both ways between the HNP and a keeper. */
    MSG_BARRIER, /* PMI. Up: more ranks have entered. Down: all have. */
    MSG_FETCH,   /* PMIx, a request for a rank's data, which the HNP passes to that rank's host */

    /* Between a client and the HNP, as run 0. */
    MSG_SUBMIT,   /* up, before all else, unless the client shares the HNP's process */
    MSG_SIGNAL,   /* up, and on to the keepers. Down: the ranks have stopped, and so may it. */
    MSG_SAVE,     /* down: write the data to the file that `text` names */
    MSG_PROGRESS, /* down: `text` is a passing line for a terminal; "" removes it */
    MSG_DETACH,   /* down, for --detach: `text` is the id of the run, or "" if it will not start */
    MSG_ASK,      /* a request down: a login's question; the reply's `text` is the user's answer */
    MSG_EXIT,     /* down, after all output. Up: the client cannot go on, so end the run. */

    MSG_TYPE_COUNT,
};

/* One address of a network interface that is up. */
struct interface {
    const char *name;
    const char *address; /* see util/network/subnet.h */
    int speed;           /* Mbit/s, if it is a device's and the host has a choice; else 0 */
    bool is_unplugged;   /* it has no carrier, or is a bridge without ports */
    bool is_login;       /* ssh came in on it */
};

struct host_network {
    const char *stack; /* names the network namespace: equal when two hosts share interfaces */
    struct interface *interfaces;
    int interface_count;
    struct strv rdma_ports; /* the active ones, as "mlx5_0:1" */
};

struct hello_message {
    const char *release; /* see util/version.h; the decoder refuses any but our own */
    int pid;
    const char *hostname, *architecture;
    const char *machine;       /* equal for two daemons just when they share a host and user */
    const char *topology_hash; /* of the encoded topology */
    const char *topology;      /* optional: the encoding itself, when short, saves a round trip */
    const char *account;       /* optional: the user's name there */
    const char *taken_cpus;    /* optional: those that other musters' ranks are bound to */
    bool has_cpu_lock; /* other daemons wait for this one's first plan: see daemon/taken_cpus.h */
    struct host_network network;
    const char *glibc; /* the version of the host's own; "0" for another C library */
};

struct heartbeat_message {
    const char *taken_cpus;      /* optional, up: they have changed */
    struct host_network network; /* up, likewise, if it has a stack */
};

struct configure_message {
    int link_timeout_ms; /* give up after so much silence from the HNP; 0 for never */
    int heartbeat_ms;    /* how often to send one; 0 for never */
};

enum pmi_offer {
    OFFER_BOTH,
    OFFER_PMI,
    OFFER_PMIX,
    OFFER_NONE,
    OFFER_COUNT
};

/* How the ranks are kept from holding back their stdout. */
enum buffering {
    BUFFER_AS_IS,
    BUFFER_MPI_LINES,
    BUFFER_TERMINAL,
    BUFFER_COUNT
};

struct run_message {
    const char *name; /* unguessable; letters, digits and '-' */
    struct strv env;  /* over the host's; search paths keep the host's entries after these */
    enum pmi_offer offer;
    const char *pmix_library; /* optional */
    const char *prefix;       /* optional: its bin and lib go first on the search paths */
    const char *tmpdir;       /* optional: for the run's directories, in place of the host's */
    bool keep_detached;
    enum buffering buffering;
    int rows, columns;  /* of the user's terminal */
    struct strv limits; /* see util/os/resource_limits.h */
    int grace_ms;       /* from SIGTERM to SIGKILL, when the keeper itself ends the run */
    bool pmi_port;      /* PMI is offered on a loopback port, not a descriptor */
    bool is_local;      /* `env` comes from this very machine */
    bool tunnel;        /* --network ssh */
    bool survives;      /* --with-ft */
    bool restarts;      /* --max-restarts */
    bool collects;      /* what ranks write in the run's own directory must not be lost */
    int window;         /* of the keeper's stdout stream, and of its stderr */
    const char *work;   /* optional, for a run that uses files: the name for its own directory */
};

/* Where a run's files lie on one host. Each directory is listed as muster spells it, and also
 * without links if that differs. */
struct run_places {
    struct strv work;  /* the run's own directory */
    struct strv trees; /* the roots of its shipped trees */
};

struct job_program {
    struct strv argv;
    struct strv env; /* over the run's, exactly as given; a bare NAME unsets */
    const char *cwd; /* optional: without it, the run's own directory */
    /* The directory is only where muster was started: a host that lacks it uses its home. */
    bool cwd_is_default;
    bool makes_cwd;   /* it lies in the run's own directory, and the parent's host has it */
    const char *path; /* optional: searched for the program before PATH */
    int size;         /* ranks are numbered program by program */
};

struct entry {
    const char *key, *value;
    const char *job; /* optional; with `rank`, who published it */
    int rank;
};

enum {
    STDIN_NONE = -1,
    STDIN_ALL = -2
};

/* All that is job-wide, encoded once for all hosts. */
struct job_message {
    int job;          /* 0 for a job of another run */
    const char *name; /* RUN@JOB: its PMIx namespace and PMI kvsname */
    int size, universe;
    bool spawned;
    const char *parent_job; /* optional; with `parent_rank`, who spawned it */
    int parent_rank;
    int offset;     /* how many ranks the run's earlier jobs had */
    int stdin_rank; /* or STDIN_NONE or STDIN_ALL */
    struct job_program *programs;
    int program_count;
    const char *hosts;  /* those with ranks, for hostnames_expand() */
    struct ints layout; /* rank to index in `hosts`: see layout.h */
    struct entry *preput;
    int preput_count;
    struct run_places places; /* the parent's: the programs' paths in them stand for each host's */
};

struct plan_rank {
    int rank, program, local_rank;
    int node_rank;         /* unique among the run's living ranks on the host */
    const char *cpus;      /* optional */
    struct ints gpus;      /* indexes into the plan's `gpu_names` */
    bool held;             /* at its start, until a debugger attaches */
    struct strv variables; /* NAME=value, for its GPUs and for --torch */
};

struct plan_message {
    int version, job;
    const char *host;
    struct plan_rank *ranks; /* by rank */
    int rank_count;
    bool yield;          /* the host is oversubscribed */
    bool must_bind;      /* otherwise a rank that cannot be bound runs unbound */
    bool if_free;        /* all run unbound if another muster has taken one of the CPUs by now */
    struct strv network; /* NAME=value; the user's own settings win, unless there is a tunnel */
    const char *tunnel;  /* optional: the host's address in it */
    struct strv
        gpu_names; /* for the vendor's variable, in PCI order; "" for one that is withheld */
    enum gpu_vendor gpu_vendor;
    bool shows_all_gpus;
    struct strv variables; /* NAME=value, for all these ranks */
    struct strv defaults;  /* likewise, but the user's own settings win */
    bool torch;            /* only for --display-plan: the run has --torch */
};

/* The job, and the rank if there is one, for which a keeper sends a message. */
struct sender {
    int job, rank;
};

struct death_message {
    const char *job; /* its name */
    struct ints ranks;
};

struct signal_message {
    int number;       /* for every rank's process group */
    bool is_for_held; /* SIGCONT, for only the ranks that wait for a debugger */
};

struct kill_message {
    int job;       /* 0 for all */
    int grace_ms;  /* from SIGTERM to SIGKILL; a later, shorter one wins */
    bool restarts; /* the ranks have exited, and the job will start again: end what they left */
};

/* A program's words, of which those at the indexes `moved` end in the head's paths of shipped
 * files. */
struct shipped_command {
    struct strv argv;
    struct ints moved;
};

/* How a job's ranks find the files of its tree. The paths are the head's. */
struct relocation {
    struct shipped_command *commands; /* by program */
    int command_count;
    struct strv prepended, replaced; /* NAME=PATH:PATH... */
    struct strv libraries;           /* folders, for the loader */
    struct strv fallbacks;           /* names of libraries that the host's own replace */
    struct strv versions;            /* "NAME VERSION": what those must then have */
    struct strv links; /* for the run's own directory: name, path and link_stamp(), in turn */
};

/* Data is the packed manifest, or empty if that is long. The reply is REPLY_NOT_FOUND if it is
 * needed after all. Otherwise its data has a bit for each entry, set if the host lacks that file;
 * or it is empty if the tree is whole. */
struct offer_message {
    int job;
    const char *tree;  /* the hash of the manifest */
    bool with_glibc;   /* the host's own is too old */
    bool is_head;      /* nothing is sent: the originals serve */
    const char *cache; /* optional: its directory */
    int limit_mib;     /* of that */
    struct relocation relocation;
};

struct check_message {
    struct job_program *programs;
    int program_count;
};

struct checked_file {
    const char *program; /* as the user named it */
    bool is_mpi_library; /* of that program, and not the program itself */
    const char *path, *digest;
};

struct check_reply {
    struct checked_file *files; /* those that were found */
    int file_count;
    bool lacks_directory, lacks_program, lacks_library;
    struct strv problems; /* a sentence for each thing that it lacks */
};

struct ports_reply {
    int torch, jax; /* 0 if none was free */
};

struct endpoint {
    const char *address; /* IPv4 */
    int port;
};

struct listeners_reply {
    struct endpoint *endpoints;
    int endpoint_count;
    bool is_users_choice; /* the user's settings on that host choose the interfaces */
};

struct dial_message {
    struct endpoint *targets;
    int target_count;
    int wait_ms;
};

enum dial_result {
    DIAL_UNTRIED,
    DIAL_ACCEPTED,
    DIAL_CLOSED, /* reset: nothing listens there, or a firewall says so */
    DIAL_REJECTED,
    DIAL_NO_ROUTE,
    DIAL_SILENT,
    DIAL_RESULT_COUNT,
};

struct dial_reply {
    struct ints results; /* an enum dial_result for each target */
};

/* With REPLY_OK, every rank has passed exec, but for those that MSG_KILL cancelled, with pid 0.
 * With REPLY_FAILED, the problem says why one could not start, and the others are killed or never
 * started. Either way, each of the plan's ranks is reported as RANK_EXITED in the end. */
struct started_reply {
    struct ints pids;  /* in the plan's order */
    struct strv notes; /* for the user, on what is not as they would expect */
    bool unbound;      /* because of `if_free` */
    const char *work;  /* optional: the run's own directory, if the run collects from it */
    int failed_index;  /* the place in the plan of the rank that could not start */
    int exit_status;   /* 126 or 127, for that rank */
};

enum rank_state {
    RANK_PLANNED,
    RANK_STARTED,
    RANK_CONNECTED, /* may follow RANK_FINALIZED, when a script runs a second program */
    RANK_FINALIZED, /* sent before the rank has its answer; under --with-ft, as early as is known */
    RANK_EXITED,    /* sent after all of the rank's other messages, but may pass its output */
    RANK_STATE_COUNT,
};

/* May come before the reply to its plan. */
struct rank_message {
    enum rank_state state;
    int code, signal;
    bool killed; /* it was still running when told to die, so its exit is no fault of its own */
    const char *core; /* optional: where it dumped one */
    /* PMI: it has yet to ask for its parent's port, and will be reported as connected again then.
     */
    bool lacks_parent;
};

/* The HNP ends the run with `code`. */
struct abort_message {
    int code;         /* any int */
    const char *text; /* optional */
    bool by_keeper;   /* not MPI_Abort: the rank sent garbage or cannot be served, as text says */
    bool killed;      /* as in rank_message */
};

struct log_message {
    const char *text;
    const char *topic; /* optional: texts on one topic are folded */
};

/* Data is the ranks' puts, as key NUL value NUL: up, those of one host, and down, those of all. */
struct barrier_message {
    struct ints ranks; /* up: those that have entered since the last message */
    bool partial;      /* down: the puts were too large to send, so ask for unknown keys */
};

/* For MSG_GET, MSG_LOOKUP and MSG_UNPUBLISH. */
struct keys_message {
    struct strv keys;
    bool wait;   /* lookup: until all are published */
    int timeout; /* seconds to wait; 0 for no limit */
};

struct found_reply {
    struct entry *entries; /* one for each key that exists */
    int entry_count;
};

enum collective_kind {
    COLLECTIVE_FENCE,
    COLLECTIVE_CONNECT,
    COLLECTIVE_DISCONNECT,
    COLLECTIVE_GROUP_CONSTRUCT,
    COLLECTIVE_GROUP_DESTRUCT,
    COLLECTIVE_KIND_COUNT,
};

enum {
    EVERY_RANK = -1
};

struct member {
    const char *job; /* its name */
    int rank;        /* or EVERY_RANK */
};

/* All members on this host have entered. */
struct collective_message {
    enum collective_kind kind;
    const char *group; /* optional */
    struct member *members;
    int member_count;
};

struct joined_reply {
    int context_id; /* of a new group */
};

struct spawn_program {
    struct strv argv, env;
    int size;
    struct entry *info; /* under MPI's key names: add-host, wdir, map_by, npernode, soft... */
    int info_count;
    bool has_cwd; /* its directory lies in the run's own, and exists on the parent's host */
};

struct spawn_message {
    const char *cwd; /* the parent's, for relative paths */
    struct spawn_program *programs;
    int program_count;
    struct entry *preput;
    int preput_count;
    const char *hint; /* optional: NAME=value for the children, weaker than the programs' `env` */
    struct run_places places; /* empty if the run uses no files */
    struct strv hostfiles;    /* name and text, in turn, of those in the run's own directory */
};

struct spawned_reply {
    const char *job;   /* optional: its name, if it has started */
    struct ints sizes; /* ranks started for each program; `soft` can make that fewer than asked */
};

/* Values are opaque to the HNP. */
struct publish_message {
    struct entry *entries;
    int entry_count;
    bool once; /* the first lookup removes them */
};

struct drained_message {
    int plans;
    bool has_no_results; /* said in a second message, if the run collects and that is so */
    bool has_leftovers;  /* if the run restarts: the ranks' children live; said again when not */
};

#define LIBDW_NAME "libdw.so.1"

/* Data is the head's libdw, after the libraries that it needs; or empty. */
struct stacks_message {
    struct ints sizes; /* of each of those files */
};

/* The texts are optional. */
struct stack_frame {
    const char *function, *file;
    int line;
    const char *module, *offset; /* none for Python's */
};

struct stack_thread {
    int id;
    const char *name;
    const char *problem; /* optional: why it has no frames */
    struct ints frames;  /* indexes, from the innermost */
};

struct stack_process {
    int job, rank, pid;
    const char *program;          /* optional */
    struct stack_thread *threads; /* the main one first */
    int thread_count;
    struct ints python; /* the frames of its main thread, likewise */
};

struct stacks {
    struct stack_process *processes;
    int process_count;
    struct stack_frame *frames;
    int frame_count;
    const char *note; /* optional */
};

/* What a client can ask about the runs that exist. */
enum query_kind {
    QUERY_NONE,
    QUERY_RUNS, /* the only one with a reply, which is `runs` */
    QUERY_STATUS,
    QUERY_CANCEL,
    QUERY_STACKS,
    QUERY_DEBUG,
    QUERY_KIND_COUNT,
};

struct query {
    enum query_kind kind;
    const char *run; /* optional: the id of the one that it is about */
    bool json, verbose;
};

/* The HNP may be of another release, so fields may be added, but never changed. */
struct submit_message {
    const char *build;  /* see util/version.h */
    struct query query; /* if there is one, the HNP reads nothing else */
    struct strv argv, env;
    const char *cwd;
    struct strv files; /* path and contents, in turn, of the files that the options name */
    struct strv limits;
    int rows, columns; /* of the terminal on the client's stdout; 0 for none */
    bool can_ask;      /* it takes MSG_ASK */
};

struct runs_reply {
    struct strv ids;
};

struct text_message {
    const char *text; /* optional in a reply */
};

enum question_kind {
    QUESTION_SECRET,
    QUESTION_PASSPHRASE, /* surely of a key on this machine, so one answer serves all hosts */
    QUESTION_CONFIRM,    /* the answer is no secret */
    QUESTION_NOTICE,     /* takes no answer */
    QUESTION_KIND_COUNT,
};

struct ask_message {
    enum question_kind kind;
    const char *prompt;
    const char *host; /* optional */
    int pid;          /* of the ssh that asks */
};

struct exit_message {
    int status;
};

enum reply_status {
    REPLY_OK,
    REPLY_FAILED,
    REPLY_NOT_FOUND,
    REPLY_DUPLICATE,
    REPLY_TIMEOUT,
    REPLY_LOST, /* never sent: the peer was lost before it replied */
    REPLY_STATUS_COUNT,
};

struct message {
    enum message_type type;
    int id;
    bool is_reply;
    enum reply_status status; /* of a reply */
    const char *problem;      /* optional: why that is not REPLY_OK */
    struct sender from;       /* as far as message_origin() says */
    struct bytes data;
    union {
        struct hello_message hello;
        struct configure_message configure;
        struct heartbeat_message heartbeat;
        struct run_message run;
        struct job_message job;
        struct plan_message plan;
        struct death_message death;
        struct signal_message signal;
        struct kill_message kill;
        struct offer_message offer;
        struct check_message check;
        struct dial_message dial;
        struct stacks_message libdw;
        struct rank_message rank;
        struct abort_message abort;
        struct log_message log;
        struct barrier_message barrier;
        struct keys_message keys;
        struct collective_message collective;
        struct spawn_message spawn;
        struct publish_message publish;
        struct drained_message drained;
        struct text_message done;
        struct member fetch;
        struct submit_message submit;
        struct text_message text;
        struct exit_message exit;
        struct ask_message ask;

        struct devices devices;
        struct started_reply started;
        struct check_reply checked;
        struct listeners_reply listeners;
        struct ports_reply ports;
        struct dial_reply dialled;
        struct stacks stacks;
        struct found_reply found;
        struct joined_reply joined;
        struct spawned_reply spawned;
        struct runs_reply runs;
    };
    struct arena *memory; /* of a decoded message; the struct may be moved by assignment */
};

/* For whom a message is sent. */
enum message_origin {
    FROM_NO_JOB,
    FROM_JOB,
    FROM_RANK, /* a MSG_LOG of job 0 is the keeper's own */
};

const char *message_name(enum message_type type);
enum message_origin message_origin(enum message_type type);

/* A reply to that request, with REPLY_OK and a zeroed body. */
struct message message_reply(enum message_type type, int id);

/* Makes `frame` carry the message. Returns its head, for the caller to free after sending. */
char *message_to_frame(const struct message *message, int run, struct frame *frame);

int message_from_frame(const struct frame *frame, struct message *message, struct error *err);

/* A deep copy without `data`, to keep beyond a call. Release it like a decoded one. */
void message_copy(const struct message *message, struct message *copy);

void message_release(struct message *message);

#endif
