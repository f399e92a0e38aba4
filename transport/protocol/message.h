/* The control messages between muster's processes, each as a typed struct with a JSON form.
 *
 * To send one, fill in a `struct message` with borrowed pointers. A decoded message owns what it
 * points to until message_release(), but for `data`, which stays the frame's. Strings are any bytes
 * but NUL. Those marked optional may be NULL; the decoder guarantees all others, and that numbers
 * are not negative unless a comment gives that a meaning. It does not vouch for their sense.
 *
 * A request has an `id` unique to its sender and gets exactly one MSG_REPLY with that id, unless
 * the run ends first. Jobs are numbered from 1 within a run; their names are unique among runs. */
#ifndef MUSTER_TRANSPORT_PROTOCOL_MESSAGE_H
#define MUSTER_TRANSPORT_PROTOCOL_MESSAGE_H

#include "transport/protocol/frame.h"
#include "util/ranges.h"
#include "util/strv.h"
#include "util/topology/devices.h"

enum {
    PROTOCOL_VERSION = 1,
    PLAN_VERSION = 1
};

/* The daemon's first bytes; frames follow. A login shell's noise may come before it. */
#define DAEMON_MARKER "\nmuster daemon ready\n"

/* How much stdin the HNP may have in flight to a keeper. */
enum {
    STDIN_WINDOW = 512 << 10
};

enum message_type {
    /* Between HNP and daemon, as run 0. */
    MSG_HELLO,     /* up, first of all */
    MSG_CONFIGURE, /* down, answered with an empty MSG_REPLY if its id is not 0 */
    MSG_HEARTBEAT, /* both ways; one that goes down before any run ends the daemon's turn */
    MSG_TOPOLOGY,  /* down, a request; the reply's text is the encoded topology */
    MSG_DEVICES,   /* down, a request; the reply has them */

    /* From the HNP to a run's keeper. */
    MSG_RUN,    /* first of all: the daemon hands the run to a keeper */
    MSG_JOB,    /* before a job's plan, or before any reply that involves a job new to this host */
    MSG_PLAN,   /* start these ranks; answered by MSG_STARTED or MSG_START_FAILED */
    MSG_FORGET, /* the job has ended on all hosts */
    MSG_DEATH,  /* --with-ft: tell the ranks here that these have died */
    MSG_SIGNAL, /* also from a client to the HNP, for the signals that it receives */
    MSG_KILL,   /* also cancels ranks not yet started, which are reported as killed */
    MSG_OFFER,  /* a request: a job's shipped tree; see struct offer_message */
    MSG_PROBE,  /* a request; the reply's entries are described at struct probe_message */

    /* A request. The reply's endpoints are where one rank listens for TCP, and its number is 1 if
     * the user chooses the interfaces there. */
    MSG_LISTENERS,
    MSG_PORTS,  /* a request; the reply's counts are two TCP ports that are kept free for a rank */
    MSG_DIAL,   /* a request; the reply's counts are an enum dial_result for each target */
    MSG_STACKS, /* a request; the reply has them, or is REPLY_NOT_FOUND for want of libdw */
    MSG_DEBUG,  /* start gdb on a rank; the id is that of its MSG_TERMINALs */
    MSG_RESUME, /* let the ranks that are held go */
    MSG_END,    /* every rank has exited: end what they left, and clean up */

    /* From a keeper to the HNP. */
    MSG_STARTED,
    MSG_START_FAILED,
    MSG_RANK,
    MSG_ABORT,
    MSG_LOG,
    MSG_BARRIER,    /* PMI: more ranks have entered; data is their puts, as key NUL value NUL */
    MSG_GET,        /* PMI, a request; the reply has the keys that exist, and maybe all as data */
    MSG_COLLECTIVE, /* PMIx, a request; the reply's data joins that of all hosts, or is empty */
    MSG_SPAWN,      /* a request; the reply has the job's name as text, and `counts` */
    MSG_PUBLISH,    /* a request */
    MSG_LOOKUP,     /* a request; the reply has an entry for each key found */
    MSG_UNPUBLISH,  /* a request; with no keys, for all that the rank published */
    MSG_LIST_JOBS,  /* a request; the reply's text names the run's jobs, joined by commas */
    MSG_RESULTS, /* a request to send the files that the ranks have written; the reply may be late
                  */
    MSG_DRAINED, /* after all output of the ranks of so many plans */
    MSG_DONE,    /* after all output, by way of the daemon, which also says it for a dead keeper */

    /* Either way between HNP and keeper. */
    MSG_RELEASE,   /* down. PMI: the barrier is complete; data as in MSG_BARRIER, from all hosts */
    MSG_FETCH,     /* PMIx, a request, which the HNP passes to the owner; the reply has the data */
    MSG_FILE,      /* data is the next piece of a transfer: see ship/archive/packer.h */
    MSG_STORED,    /* the receiver's answer to each piece */
    MSG_TERMINAL,  /* between gdb and a client, by way of the HNP */
    MSG_LONG_LINE, /* as a credit. Up: a frame this large waits. Down: it may come, beside the
                      window. */
    MSG_CREDIT,    /* also between client and HNP */
    MSG_REPLY,

    /* Between a client and the HNP, as run 0. */
    MSG_SUBMIT,   /* up, first of all, unless the client shares the HNP's process */
    MSG_SAVE,     /* down: write data to the file that the text names */
    MSG_PROGRESS, /* down: a passing line for a terminal; empty text removes it */
    MSG_DETACH,  /* down, for --detach: the id of a run that is under way, or "" if it never will be
                  */
    MSG_STOPPED, /* down: after SIGTSTP, the ranks are stopped and so may the client be */
    MSG_REWIND,  /* down: stdin is to start again, with no credit. Up, after the last of the old
                    bytes: "" if it will, or why it cannot. */
    MSG_ASK,  /* down, a request: a login's question for the user. The reply's text answers it. */
    MSG_EXIT, /* down, after all output. Up: the client cannot go on, so end the run. */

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
    const char *stack; /* optional: equal just when two hosts share their interfaces */
    struct interface *interfaces;
    int interface_count;
    struct strv rdma_ports; /* the active ones, as "mlx5_0:1" */
};

struct hello_message {
    int version; /* PROTOCOL_VERSION */
    int pid;
    const char *hostname, *architecture;
    const char *machine;       /* equal for two daemons just when they share a host and user */
    const char *topology_hash; /* of the encoded topology */
    const char *topology;      /* optional: the encoding itself, when short, saves a round trip */
    const char *account;       /* optional: the user's name there */
    const char *taken_cpus;    /* optional: those that other musters' ranks are bound to */
    bool has_turn; /* other daemons wait for this one's first plan: see daemon/taken_cpus.h */
    struct host_network network;
    const char *glibc; /* optional: the version of the host's own; "0" for another C library */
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
    int window; /* bytes of stdout, and of stderr, that may be in flight; one frame may overdraw */
    bool clears_lines; /* but by more than the window only after MSG_LONG_LINE */
    const char *work;  /* optional, for a run that uses files: the name for its own directory */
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
    int node_rank;    /* unique among the run's living ranks on the host */
    const char *cpus; /* optional */
    struct ints gpus; /* indexes into the plan's `gpu_names` */
    bool held;        /* at its start, until a debugger attaches */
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
    bool torch;            /* each rank also gets its own of torchrun's */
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
    int number; /* for every rank's process group */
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

struct results_message {
    int mebibytes;
};

/* For MSG_FILE and MSG_STORED. */
struct file_message {
    int transfer;
    int job; /* whose tree it is; 0 for preloaded files, and for results */
    bool is_last;
    const char *problem; /* optional: the transfer has failed */
};

/* The reply's entries: "program" (its path), "program-error", "library-missing" (one each),
 * "mpi-library" (its path) and "cwd-error". A path has the program's name as its `job`, and a
 * "digest" after it. */
struct probe_message {
    struct job_program *programs;
    int program_count;
};

struct endpoint {
    const char *address; /* IPv4 */
    int port;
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

/* Every rank of the plan has passed exec, but for those that MSG_KILL cancelled, with pid 0. */
struct started_message {
    struct ints pids;  /* in the plan's order */
    struct strv notes; /* for the user, on what is not as they would expect */
    bool unbound;      /* because of `if_free` */
    const char *work;  /* optional: the run's own directory, if the run collects from it */
};

/* Sent once a plan. Its other ranks are killed or never started; each of the plan's ranks, this one
 * too, is still reported as RANK_EXITED afterwards. */
struct start_failed_message {
    int status;       /* 126 or 127 */
    const char *text; /* the cause and the fix, without host or rank */
};

enum rank_state {
    RANK_PLANNED,
    RANK_STARTED,
    RANK_CONNECTED, /* may follow RANK_FINALIZED, when a script runs a second program */
    RANK_FINALIZED, /* sent before the rank has its answer; under --with-ft, as early as is known */
    RANK_EXITED,    /* sent after all of the rank's other messages, but may pass its output */
    RANK_STATE_COUNT,
};

/* May come before MSG_STARTED. */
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

struct barrier_message {
    struct ints ranks;
};

struct release_message {
    int job;
    bool partial; /* the data was too large to send: from now on, ask for unknown keys */
};

/* For MSG_GET, MSG_LOOKUP and MSG_UNPUBLISH. */
struct keys_message {
    struct strv keys;
    bool wait;   /* lookup: until all are published */
    int timeout; /* seconds to wait; 0 for no limit */
};

enum collective_kind {
    COLLECTIVE_FENCE,
    COLLECTIVE_CONNECT,
    COLLECTIVE_DISCONNECT,
    COLLECTIVE_GROUP_CONSTRUCT, /* the reply's number is a context id */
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
    struct run_places places; /* empty if the run uses no files, or from an older daemon */
    struct strv hostfiles;    /* name and text, in turn, of those in the run's own directory */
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

struct done_message {
    const char *text; /* optional: the keeper died, and this is how */
};

struct credit_message {
    enum frame_kind stream;
    int bytes; /* dealt with since the last credit */
};

#define LIBDW_NAME "libdw.so.1"

/* Data is the head's libdw, after the libraries that it needs; or empty. */
struct stacks_message {
    struct ints sizes;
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

struct debug_message {
    struct sender target;
    const char *terminal; /* optional: its type; without it gdb gets none */
    int rows, columns;
};

/* Data is the next piece of input or output, as far as the other side has given credit. */
struct terminal_message {
    int credit; /* bytes of input; for output, any number allows one piece */
    bool ends_input;
    bool is_over; /* down: the client has gone. Up: gdb has exited. */
    int status;
    int rows, columns; /* if they have changed */
};

enum reply_status {
    REPLY_OK,
    REPLY_FAILED,
    REPLY_NOT_FOUND,
    REPLY_DUPLICATE,
    REPLY_TIMEOUT,
    REPLY_STATUS_COUNT,
};

struct reply_message {
    enum reply_status status;
    const char *text; /* optional; on failure, why */
    int number;
    struct ints counts; /* ranks started for each program; `soft` can make that fewer than asked */
    struct entry *entries;
    int entry_count;
    struct endpoint *endpoints;
    int endpoint_count;
    struct devices devices;
    struct stacks stacks;
};

struct submit_message {
    const char *build; /* every version must be able to read this field */
    struct strv argv, env;
    const char *cwd;
    struct strv files; /* path and contents, in turn, of the files that the options name */
    struct strv limits;
    int rows, columns; /* of the terminal on the client's stdout; 0 for none */
    bool can_ask;      /* it takes MSG_ASK */
};

/* For MSG_FORGET (the job's name), MSG_SAVE, MSG_PROGRESS, MSG_DETACH and MSG_REWIND. */
struct text_message {
    const char *text;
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

struct message {
    enum message_type type;
    int id;
    struct sender from; /* as far as message_origin() says */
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
        struct file_message file;
        struct offer_message offer;
        struct results_message results;
        struct probe_message probe;

        struct dial_message dial;
        struct stacks_message stacks;
        struct debug_message debug;
        struct terminal_message terminal;
        struct started_message started;
        struct start_failed_message start_failed;
        struct rank_message rank;
        struct abort_message abort;
        struct log_message log;
        struct barrier_message barrier;
        struct release_message release;
        struct keys_message keys;
        struct collective_message collective;
        struct spawn_message spawn;
        struct publish_message publish;
        struct drained_message drained;
        struct done_message done;
        struct member fetch;
        struct credit_message credit;
        struct reply_message reply;
        struct submit_message submit;
        struct text_message text;
        struct exit_message exit;
        struct ask_message ask;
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

/* Makes `frame` carry the message. Returns its head, for the caller to free after sending. */
char *message_to_frame(const struct message *message, int run, struct frame *frame);

int message_from_frame(const struct frame *frame, struct message *message, struct error *err);

/* A deep copy without `data`, to keep beyond a call. Release it like a decoded one. */
void message_copy(const struct message *message, struct message *copy);

void message_release(struct message *message);

#endif
