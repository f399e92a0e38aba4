/* The control messages between muster's processes, each as a typed struct with a JSON form.
 *
 * To send a message, fill in a `struct message` with borrowed pointers. A decoded message owns what
 * it points to until message_release(), except `data`, which points into the frame. Strings are any
 * bytes but NUL. Those marked optional may be NULL. The decoder guarantees that the others are not,
 * and that numbers are not negative unless a comment says so. It checks nothing else.
 *
 * A request has an `id`, and gets one reply unless the run ends first: see call.h. A reply has the
 * type and id of its request, and its body in the union member that is named below. Bulk data
 * travels in streams instead: see stream.h. Jobs are numbered from 1 within a run; their names are
 * unique among runs.
 *
 * "Up" is towards the HNP (head node process), and "down" away from it. The "head" is the HNP's
 * machine. A "tree" is a host's copy of the files shipped with a job. A run's "work directory" is
 * the one that muster makes for it on each host, for preloaded files and results. */
#ifndef MUSTER_TRANSPORT_PROTOCOL_MESSAGE_H
#define MUSTER_TRANSPORT_PROTOCOL_MESSAGE_H

#include "transport/protocol/frame.h"
#include "util/limits.h"
#include "util/ranges.h"
#include "util/strv.h"
#include "util/topology/devices.h"

enum {
    PLAN_VERSION = 1
};

/* The daemon prints this before its first frame. Output of the login shell may precede it. */
#define DAEMON_MARKER "\nmuster daemon ready\n"

enum message_type {
    /* Between the HNP and a daemon, as run 0. */
    MSG_HELLO,     /* up, and first */
    MSG_CONFIGURE, /* down; sent with an id, as a request, it serves as a ping */
    MSG_HEARTBEAT, /* both ways; going down before any run, it frees the taken_cpus.h lock */
    MSG_TOPOLOGY,  /* a request down; the reply's `text` is the encoded topology */
    MSG_DEVICES,   /* a request down; the reply is `devices` */
    MSG_LISTEN, /* down: a request to listen for probes, whose reply is `listening`; or its end */
    MSG_DIAL,   /* a request down, to probe another host's listener; the reply is `dialled` */

    /* From the HNP to a run's keeper. */
    MSG_RUN,       /* the first of a run: the daemon assigns it a keeper */
    MSG_JOB,       /* precedes a job's plan, and any reply about a job new to this host */
    MSG_PLAN,      /* a request to start these ranks; the reply is `started` */
    MSG_FORGET,    /* the job that `text` names has ended on all hosts */
    MSG_DEATH,     /* --with-ft: notify the host's ranks that the listed ranks died */
    MSG_KILL,      /* also cancels ranks not yet started, which are reported as killed */
    MSG_OFFER,     /* a request: which of a job's shipped files does the host lack? */
    MSG_DIRECTORY, /* a request to prepare the ranks' directory; the reply is `prepared` */
    MSG_FLUSH,     /* a request, answered once what ranks have written so far is home */
    MSG_CHECK,     /* a request, for --check; the reply is `checked` */
    MSG_PURGE,   /* a request, for --purge; the reply is `purged`. Sent to the daemon, it only frees
                    the lock of transport/bootstrap/image_lock.h. */
    MSG_PORTS,   /* a request to keep two TCP ports free for a rank; the reply is `ports` */
    MSG_STACKS,  /* a request; the reply is `stacks`, or REPLY_NOT_FOUND without libdw */
    MSG_USAGE,   /* a request, for --top; the reply is `usage`, half a second later */
    MSG_RECOVER, /* a request about what an earlier keeper of the run has left; see `recovered` */
    MSG_END,     /* every rank has exited: kill their leftover processes, and clean up */

    /* From a keeper to the HNP. */
    MSG_RANK,
    MSG_ABORT,
    MSG_LOG,
    MSG_NOTE,       /* `text` is for the user, about the keeper's host */
    MSG_GET,        /* PMI, a request; the reply is `found`; its data may hold all puts */
    MSG_COLLECTIVE, /* PMIx, a request; the reply is `joined`, with the data of all hosts or none */
    MSG_SPAWN,      /* a request; the reply is `spawned` */
    MSG_PUBLISH,    /* a request */
    MSG_LOOKUP,     /* a request; the reply is `found` */
    MSG_UNPUBLISH,  /* a request; no keys means all that the rank published */
    MSG_LIST_JOBS,  /* a request; the reply's `text` names the run's jobs, joined by commas */
    MSG_COMMAND,    /* a request: a rank's `query`. The reply has `exit`, and its stdout as data. */
    MSG_DRAINED,    /* no rank is left, and all their output has been sent */
    MSG_HOME,       /* all that the ranks of `drained.plans` plans wrote has come home */
    MSG_DONE,       /* the keeper has left the run or died; its daemon sends this */

    /* Both ways between the HNP and a keeper. */
    MSG_BARRIER, /* PMI. Up: more ranks have entered. Down: all have. */
    MSG_FETCH,   /* PMIx, a request for a rank's data, which the HNP passes to that rank's host */

    /* Between a client and the HNP, as run 0. */
    MSG_SUBMIT,    /* up, and first; not sent if the client is in the HNP's process */
    MSG_SIGNAL,    /* up, then to keepers. Down: the ranks have stopped, so stop too. */
    MSG_SAVE,      /* down: write the data to the file that `text` names */
    MSG_PROGRESS,  /* down: `text` is a temporary status line for a terminal; "" erases it */
    MSG_DETACH,    /* down, for --detach: `text` is the id of the run, or "" if it will not start */
    MSG_REMAINS,   /* down: what is, or would be, left on the hosts; for the run's record */
    MSG_NO_REWIND, /* up: more has come on stdin than is kept, so the job cannot start again */
    MSG_ASK,       /* a request down: a login's question; the reply's `text` is the user's answer */
    MSG_EXIT,      /* down, after all output. Up: the client cannot go on, so end the run. */

    MSG_TYPE_COUNT,
};

/* One address of a network interface that is up. */
struct interface {
    const char *name;
    const char *address; /* see util/network/subnet.h */
    int speed;           /* Mbit/s; 0 for a virtual interface, or a host's only one */
    bool is_unplugged;   /* it has no carrier, or is a bridge without ports */
    bool is_login;       /* muster's ssh connection arrived at this address */
    bool is_vpn;         /* it is point to point, as tun and WireGuard devices are */
    bool drops_own;      /* the host cannot connect to this address of its own */
};

struct host_network {
    const char *stack; /* identifies the network namespace, so equal if hosts share interfaces */
    struct interface *interfaces;
    int interface_count;
    struct strv rdma_ports; /* the active ones, as "mlx5_0:1" */
};

/* What other musters' ranks hold, as lists: CPUs by OS index, and GPUs by their index. */
struct taken_lists {
    const char *cpus, *gpus; /* optional */
};

struct hello_message {
    const char *release; /* see util/version.h; the decoder refuses any but our own */
    int pid;
    const char *hostname, *architecture;
    const char *machine;       /* equal exactly for daemons of the same host and user */
    const char *topology_hash; /* of the encoded topology */
    const char *topology;      /* optional: the encoded topology, if short; saves a round trip */
    const char *account;       /* optional: the user's login name on the host */
    struct taken_lists taken;
    bool has_cpu_lock; /* other daemons wait for this one's first plan: see daemon/taken_cpus.h */
    struct host_network network;
    const char *glibc; /* the version of the host's glibc; "0" for another C library */
    const char
        *link_socket; /* optional: where the daemon waits for a new login, under --reconnect */
};

struct heartbeat_message {
    struct taken_lists taken;    /* up: the new lists, when one has changed */
    struct host_network network; /* up: the new state if `stack` is set; else unchanged */
};

struct configure_message {
    int link_timeout_ms; /* give up after so much silence from the HNP; 0 for never */
    int heartbeat_ms;    /* the interval between the daemon's heartbeats; 0 for none */
};

enum pmi_offer {
    OFFER_BOTH,
    OFFER_PMI,
    OFFER_PMIX,
    OFFER_NONE,
    OFFER_COUNT
};

/* How muster stops the ranks' C library from buffering their stdout. */
enum buffering {
    BUFFER_AS_IS,
    BUFFER_MPI_LINES,
    BUFFER_TERMINAL,
    BUFFER_COUNT
};

/* What becomes of the files that ranks write in the directory that muster gives them. */
enum results_kind {
    RESULTS_DISCARDED,
    RESULTS_PER_HOST, /* each host's go to a folder of their own */
    RESULTS_MERGED,   /* they go to the same paths in the user's directory */
    RESULTS_KIND_COUNT
};

struct run_message {
    const char *name; /* unguessable; letters, digits and '-' */
    struct strv env;  /* overrides the host's; in search paths, the host's entries follow */
    enum pmi_offer offer;
    const char *pmix_library; /* optional */
    const char *prefix;       /* optional: PREFIX/bin and PREFIX/lib go first on the search paths */
    const char *tmpdir;       /* optional: for the run's directories, in place of the host's */
    bool keep_detached;
    enum buffering buffering;
    int rows, columns;  /* of the user's terminal */
    struct strv limits; /* see util/os/resource_limits.h */
    int grace_ms;       /* from SIGTERM to SIGKILL, when the keeper itself ends the run */
    bool pmi_port;      /* PMI is offered on a loopback port, not a descriptor */
    bool is_local;      /* the host is the head, so `env` describes it already */
    bool survives;      /* --with-ft */
    bool restarts;      /* --max-restarts, or -n MIN:MAX */
    bool reports_usage; /* --report-usage */
    bool mounts;        /* --mount */
    enum results_kind results;
    const char *collect; /* optional, for messages: where on the head each host has its folder */
    bool collects_wdir;  /* what ranks write in a directory that --wdir names comes home too */
    int window;          /* the first credit in bytes for the keeper's stdout, and for stderr */
    const char *work;    /* optional, for a run that uses files: its work directory's name */
    bool spools;         /* keep the output on the disk, and go on while the HNP is out of reach */
    const char *run_dir, *cache; /* optional: where, as in struct directory_message */
};

/* Where a run's files lie on one host. Each directory is listed as muster spells it, and also
 * without links if that differs. */
struct run_places {
    struct strv work;  /* the work directory */
    struct strv trees; /* the roots of its shipped trees */
};

struct job_program {
    struct strv argv;
    struct strv env; /* overrides the run's, with no merging; a bare NAME unsets */
    const char *cwd; /* optional: the default is the work directory */
    /* `cwd` is merely where muster was started, so a host that lacks it uses the home directory. */
    bool cwd_is_default;
    bool makes_cwd;   /* create `cwd`: it is in the work directory, and the parent's host has it */
    const char *path; /* optional: searched for the program before PATH */
    int size;         /* ranks are numbered program by program */
};

struct entry {
    const char *key, *value;
    const char *job; /* optional; with `rank`, the entry's publisher */
    int rank;
};

enum {
    STDIN_NONE = -1,
    STDIN_ALL = -2
};

/* The description of a job that is the same for all hosts, and so is encoded only once. */
struct job_message {
    int job;            /* 0 for a job of another run */
    const char *name;   /* RUN@JOB: its PMIx namespace and PMI kvsname */
    int size, universe; /* of MPI_COMM_WORLD, and MPI_UNIVERSE_SIZE */
    bool spawned;
    const char *parent_job; /* optional; with `parent_rank`, the process that spawned the job */
    int parent_rank;
    int offset;     /* how many ranks the run's earlier jobs had */
    int stdin_rank; /* or STDIN_NONE or STDIN_ALL */
    struct job_program *programs;
    int program_count;
    const char *hosts;  /* the hosts that have ranks, in the form of hostnames_expand() */
    struct ints layout; /* rank to index in `hosts`: see layout.h */
    struct entry *preput;
    int preput_count;
    /* Those of the parent's host. Each keeper rewrites paths below them for its own host. */
    struct run_places places;
};

struct plan_rank {
    int rank, program, local_rank;
    int node_rank;         /* unique among the run's living ranks on the host */
    const char *cpus;      /* optional */
    struct ints gpus;      /* indexes into the plan's `gpu_names` */
    bool held;             /* the rank waits at its start until a debugger attaches */
    struct strv variables; /* NAME=value, for its GPUs and for --torch */
};

struct plan_message {
    int version, job;
    const char *host;
    struct plan_rank *ranks; /* by rank */
    int rank_count;
    bool yield;          /* the host is oversubscribed */
    bool must_bind;      /* otherwise a rank that cannot be bound runs unbound */
    bool if_free;        /* if another muster has taken one of the CPUs, all ranks run unbound */
    struct strv network; /* NAME=value; the user's own settings win, unless there is a tunnel */
    const char *tunnel;  /* optional: the host's address in the tunnel, if the job has one */
    int direct_ip;       /* 4 or 6: up to which IP version ranks may pass the tunnel by; else 0 */
    /* As in CUDA_VISIBLE_DEVICES and its like, in PCI order; "" if the run may not use it. */
    struct strv gpu_names;
    enum gpu_vendor gpu_vendor;
    bool shows_all_gpus;   /* only for --display-plan: a rank sees more than its own */
    struct strv variables; /* NAME=value, for all these ranks */
    struct strv defaults;  /* NAME=value, for all these ranks unless the user has set NAME */
    bool has_own_files;    /* not all the job's hosts see the same files in its directory */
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
    bool is_for_held; /* with SIGCONT: send it only to ranks that wait for a debugger */
};

struct kill_message {
    int job;       /* 0 for all */
    int grace_ms;  /* from SIGTERM to SIGKILL; a later message can shorten it */
    bool restarts; /* the job will start again, so kill its ranks' leftover processes */
};

/* A program's command line. The words at the indexes `moved` end in the path of a shipped file on
 * the head, which the keeper rewrites to the path in the tree. */
struct shipped_command {
    struct strv argv;
    struct ints moved;
    struct ints mirrored; /* those of `moved` that lead into the user's directory */
};

/* How a job's ranks find the files in its tree. Paths are as on the head. */
struct relocation {
    struct shipped_command *commands; /* by program */
    int command_count;
    /* NAME=PATH, to put before or in place of the variable. The first may repeat a name. */
    struct strv prepended, replaced;
    struct strv places;    /* what is shipped whole: a text that names one is led into the tree */
    const char *home;      /* optional: what ~ stands for on the head */
    struct strv sites;     /* for each Python, a folder in which it reads .pth files */
    bool needs_converters; /* a program calls iconv_open() */
    struct strv libraries; /* folders for the dynamic loader's search path */
    struct strv fallbacks; /* shipped libraries, used only if the host's fail `versions` */
    struct strv versions;  /* "NAME VERSION": the symbol versions that the host's must have */
    struct strv links;     /* name and path, in turn: see scan_add_link() */
    bool alters_programs; /* the tree's copy of a program in the user's directory differs from it */
};

enum {
    SSHFS_JOB = LIMIT_JOBS + 1 /* the tree of sshfs, which a host that has its own declines */
};

/* The message's data is the packed manifest (the list of the tree's files), or is empty if that is
 * long. A keeper that needs an omitted manifest replies REPLY_NOT_FOUND, with the sums of an
 * earlier one, and is offered a patch (ship/archive/list_patch.h). Otherwise the reply's data says
 * which files the host lacks (ship/archive/wanted.h), or is empty if it lacks none. */
struct offer_message {
    int job;          /* or SSHFS_JOB */
    const char *tree; /* the hash of the manifest */
    const char
        *family;     /* trees of one family differ only in their files, so one can become another */
    bool may_defer;  /* reply REPLY_DUPLICATE if another host builds it in the same cache */
    bool with_glibc; /* ship the head's glibc too, since the host's is too old */
    bool is_head;    /* the host is the head: nothing is sent, and ranks use the originals */
    const char *cache; /* optional: the directory of the host's cache of shipped files */
    int limit_mib;     /* the largest size of that cache */
    struct relocation relocation;
};

/* The data is the packed list of files, or is empty if that is long; the replies are as for
 * MSG_OFFER, and the files follow in a stream
 * for job 0. Without a `path` they are the preloads, for the work directory. */
struct directory_message {
    int tree;          /* the reply waits until this job's shipped tree is whole; 0 for none */
    bool is_withdrawn; /* not a request: the files of the last one will not come */
    bool may_defer;    /* reply REPLY_DUPLICATE if another host can leave this one the same files */
    bool is_resumed;   /* after that, or after STREAM_FELL_SHORT; no other field is set */
    const char *sum;   /* optional: manifest_sum() of the list */

    /* All optional. Paths are the head's, and all but `spelled` are real. */
    const char *path;    /* the user's directory */
    const char *spelled; /* the same, as in the user's $PWD */
    const char *proof;   /* a host that has this file shares the directory */
    const char *rules;   /* for ship/archive/ignore.h: what does not come home */
    const char *key;     /* names the host's copy among those that it keeps */
    const char *run_dir, *cache;
    int limit_mib;
    struct strv renamed;   /* a word, the path that it stands for, and its place_mark(), in turn */
    bool is_head;          /* the host shares the directory, and needs no proof */
    bool is_partial;       /* only some of its files are listed */
    bool is_too_large;     /* none is listed */
    bool is_outdated;      /* the copy has had a later list, so this one only adds what it lacks */
    bool has_old_programs; /* those in the directory have been rebuilt since the run began */
    int generations; /* how many of the keeper's were home when the list was made; -1 if unknown */
};

struct prepared_reply {
    bool is_in_place;  /* the host shares the user's directory */
    bool is_too_large; /* as the request said, and this host would need a copy */
};

struct check_message {
    struct job_program *programs;
    int program_count;
};

struct checked_file {
    const char *program; /* as the user named it */
    bool is_mpi_library; /* the file is that program's MPI library, not the program */
    const char *path, *digest;
};

struct check_reply {
    struct checked_file *files; /* those that were found */
    int file_count;
    bool lacks_directory, lacks_program, lacks_library;
    const char *fallback; /* optional: where ranks start, since the host lacks the directory */
    struct strv problems; /* a sentence for each thing that the host lacks */
};

struct purge_message {
    struct strv folders;     /* that the user has named, besides the usual ones */
    const char *daemon_path; /* optional */
};

enum spared_for {
    SPARED_IN_USE,
    SPARED_RESULTS,
    SPARED_RECORDS,
    SPARED_INSTALLED,
    SPARED_UNSURE,
    SPARED_UNKNOWN,
    SPARED_FAILED,
    SPARED_COUNT
};

struct spared_path {
    const char *path;
    enum spared_for reason;
};

struct purge_reply {
    int freed_kib;
    struct spared_path *spared;
    int spared_count;
};

struct ports_reply {
    int torch, jax; /* 0 if none was free */
};

struct port_range {
    int first, last; /* both 0 for any port */
};

/* Without an id, the message closes the listener that has this token. */
struct listen_message {
    int token;
    struct port_range ports;
};

struct listen_reply {
    int port;           /* 0 if none was free */
    const char *secret; /* optional without a port; the listener answers only who sends it */
};

struct dial_target {
    const char *address;
    int merit; /* higher for a faster interface */
};

/* The targets are addresses of one host. */
struct dial_message {
    struct dial_target *targets;
    int target_count;
    struct listen_reply listener;
    int wait_ms;
    bool is_hasty; /* once a target is open, those of no more merit are hardly waited for */
};

enum dial_result {
    DIAL_UNTRIED, /* or not waited for */
    DIAL_OPEN,
    DIAL_SILENT, /* this and all below are failures */
    DIAL_REFUSED,
    DIAL_NO_ROUTE,
    DIAL_STRANGER,   /* something answers there, but not with the listener's reply */
    DIAL_TRANSLATED, /* the listener saw another source address, which Open MPI would refuse */
    DIAL_OWN,        /* never sent: the dialling host has that address too */
    DIAL_RESULT_COUNT,
};

struct dial_outcome {
    enum dial_result result;
    const char *source; /* optional: the dialling host's address in an open connection */
    int microseconds;   /* of its round trip */
};

struct dial_reply {
    struct dial_outcome *outcomes; /* by target */
    int outcome_count;
};

/* With REPLY_OK, every rank has passed exec, except those that MSG_KILL cancelled, whose pid is 0.
 * With REPLY_FAILED, `problem` says why a rank could not start, and the others are killed or never
 * started. Either way, each of the plan's ranks is eventually reported as RANK_EXITED. */
struct started_reply {
    struct ints pids;  /* in the plan's order */
    struct strv notes; /* warnings to show to the user */
    bool unbound;      /* the ranks run unbound, because of the plan's `if_free` */
    const char *work;  /* optional: the path of the work directory, if it holds results */
    const char *spool; /* optional: the path of the keeper's spool */
    int failed_index;  /* the place in the plan of the rank that could not start */
    int exit_status;   /* 126 or 127, for that rank */
};

enum rank_state {
    RANK_PLANNED,
    RANK_STARTED,
    RANK_CONNECTED, /* may follow RANK_FINALIZED, when a script runs a second program */
    RANK_FINALIZED, /* sent before its finalize returns; under --with-ft, even earlier */
    RANK_EXITED,    /* follows the rank's other messages, but may overtake its output */
    RANK_STATE_COUNT,
};

/* What a rank used in its whole life. The busy threads and their CPUs are 0 unless the threads
 * outnumbered the CPUs for much of it. */
struct total_usage {
    int centiseconds, cpu_percent, peak_kib;
    int busy_threads, busy_cpus;
};

/* A rank's new state. This may arrive before the reply to the MSG_PLAN that started the rank. */
struct rank_message {
    enum rank_state state;
    int code, signal;
    bool killed;              /* the keeper killed it, so its exit does not count as a failure */
    const char *core;         /* optional: where its core dump is */
    const char *memory_kill;  /* optional: a predicate that tells of the kernel's killing it */
    struct total_usage usage; /* at its exit, under --report-usage; else zeroed */
    /* PMI: the rank has yet to ask for its parent's port. RANK_CONNECTED is resent when it does. */
    bool lacks_parent;
    const char *unserved; /* optional: a program of the rank that cannot use the tunnel, and why */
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
    const char *topic; /* optional: messages of one topic are shown as repeats of the first */
};

/* The message's data is what the ranks have stored with PMI put, as key NUL value NUL. Going up it
 * has one host's pairs, and going down those of all hosts. */
struct barrier_message {
    struct ints ranks; /* up: the ranks that have entered since the last message */
    bool partial;      /* down: the pairs were too large to send, so use MSG_GET */
};

/* For MSG_GET, MSG_LOOKUP and MSG_UNPUBLISH. */
struct keys_message {
    struct strv keys;
    bool wait;   /* lookup: do not reply until all the keys are published */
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

/* Says that all members on the sender's host have entered the collective. */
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
    bool has_cwd; /* its wdir is in the work directory, and exists on the parent's host */
};

struct spawn_message {
    const char *cwd; /* the parent's, for relative paths */
    struct spawn_program *programs;
    int program_count;
    struct entry *preput;
    int preput_count;
    const char *hint;         /* optional: NAME=value for the children, unless `env` sets NAME */
    struct run_places places; /* empty if the run uses no files */
    struct strv hostfiles;    /* name, text, ...: those that lie in the work directory */
    bool takes_any_network;   /* the parent's MPI can talk on any interface that it has published */
};

struct spawned_reply {
    const char *job;   /* optional: the new job's name, if it has started */
    struct ints sizes; /* ranks started for each program; `soft` can make that fewer than asked */
};

/* Values are opaque to the HNP. */
struct publish_message {
    struct entry *entries;
    int entry_count;
    bool once; /* the first lookup removes them */
};

struct drained_message {
    int plans;          /* how many MSG_PLANs the keeper has had in this run */
    bool has_leftovers; /* if the run restarts: ranks' children still run; resent when none does */
    bool is_clean;      /* the run has no process and no file there, so its end needs no answer */
    int messages;       /* how many of the run's messages the keeper had got by then */
};

#define LIBDW_NAME "libdw.so.1"

/* The message's data is empty, or holds the head's libdw, after the libraries that it needs. */
struct stacks_message {
    struct ints sizes; /* of each file in the data */
};

/* All the strings are optional. */
struct stack_frame {
    const char *function, *file;
    int line;
    const char *module, *offset; /* NULL in a Python frame */
};

struct stack_thread {
    int id;
    const char *name;
    const char *problem; /* optional: why it has no frames */
    struct ints frames;  /* indexes into `frames` of struct stacks, the innermost first */
};

struct stack_process {
    int job, rank, pid;
    const char *program;          /* optional */
    struct stack_thread *threads; /* the main one first */
    int thread_count;
    struct ints python; /* the Python frames of its main thread, in the same form */
};

struct stacks {
    struct stack_process *processes;
    int process_count;
    struct stack_frame *frames;
    int frame_count;
    const char *note; /* optional */
};

/* What a rank and the processes below it do now. */
struct rank_usage {
    struct sender who;
    int pid;          /* of the process that does the rank's work */
    const char *cpus; /* that the threads of that process may run on */
    int cpu_percent, memory_kib, threads;
    int busy_threads, busy_cpus; /* the threads that keep running, and the CPUs that they may use */
    bool is_stopped;
};

struct usage_reply {
    struct rank_usage *ranks;
    int rank_count;
};

/* What a client can ask about the runs that exist. */
enum query_kind {
    QUERY_NONE,
    QUERY_RUNS, /* the only kind that gets a reply, which is `runs` */
    QUERY_STATUS,
    QUERY_CANCEL,
    QUERY_STACKS,
    QUERY_DEBUG,
    QUERY_TOP,
    QUERY_ADD_HOST,
    QUERY_REMOVE_HOST,
    QUERY_KIND_COUNT,
};

struct query {
    enum query_kind kind;
    const char *run; /* optional: the id of the run that the query is about */
    bool json, verbose;
    const char *hosts; /* optional: the list to add or remove, as the user has typed it */
    bool skips_unreachable;
};

/* The HNP may be of another release, so fields may be added, but never changed. */
struct submit_message {
    const char *build;  /* see util/version.h */
    struct query query; /* unless its kind is QUERY_NONE, the HNP ignores all but `can_ask` */
    struct strv argv, env;
    const char *cwd;
    struct strv files; /* path and contents, in turn, of the files that the options name */
    struct strv limits;
    int rows, columns; /* of the terminal on the client's stdout; 0 for none */
    bool can_ask;      /* the client can put MSG_ASK's questions to the user */
};

enum recovery_kind {
    RECOVER_FETCH,   /* send its output and results, unless its ranks still run */
    RECOVER_CANCEL,  /* end its ranks with the grace, and leave its output and results */
    RECOVER_SUCCEED, /* kill its ranks at once, as the run goes on here without them */
    RECOVER_DISCARD, /* likewise, and forget its output and results: another attempt has redone them
                      */
    RECOVERY_KIND_COUNT,
};

/* What one host has of a run. The paths are as its keeper told them. */
struct host_remains {
    const char *name, *user; /* `user` is optional, and so are the paths */
    int port;
    const char *work, *spool; /* see struct started_reply */
    bool may_run;             /* its ranks may have outlived the link */
    const char *link_socket;  /* of a daemon that serves this run alone */
};

struct recover_message {
    enum recovery_kind kind;
    struct host_remains host;
    const char *path, *rules; /* optional: as in struct directory_message */
};

struct recovered_reply {
    bool is_running;    /* its ranks were; RECOVER_FETCH has then done nothing */
    bool is_incomplete; /* output or results are lost, as a MSG_NOTE has said */
    bool has_work;      /* its results follow */
    int status;         /* of the ranks in its spool; 255 unless all have ended by themselves */
};

enum {
    REMAINS_VERSION = 1
};

/* All that --fetch and --cancel need once the HNP is gone. The client stores it as it is, and later
 * releases read it, so fields may be added, but never changed. muster-faults(7) describes them. */
struct remains_message {
    int version;
    const char *id, *name, *cwd;
    int status; /* of the run, as far as is known without its hosts' spools */
    struct host_remains *hosts;
    int host_count;

    int launcher; /* the rest is optional. These are as in struct link_settings. */
    struct strv agent, agent_args;
    const char *daemon_path;

    enum results_kind results; /* these are as in struct run_mirror */
    const char *collect, *directory, *rules, *host_rules;
    const char *began_at; /* in decimal */
    bool is_partial;

    const char *tag_pattern, *stdout_pattern, *stderr_pattern; /* as in struct output_options */
    bool copy, merge_stderr;
};

struct runs_reply {
    struct strv ids;
};

struct text_message {
    const char *text; /* optional in a reply */
};

enum question_kind {
    QUESTION_SECRET,
    QUESTION_PASSPHRASE, /* certainly for a local key file, so one answer serves all hosts */
    QUESTION_CONFIRM,    /* the answer may be echoed */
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
    const char *problem;      /* optional: why the status is not REPLY_OK */
    struct sender from;       /* valid only for the types that message_origin() names */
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
        struct directory_message directory;
        struct check_message check;
        struct purge_message purge;
        struct listen_message listen;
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
        struct text_message done; /* the text is optional: how the keeper died */
        struct member fetch;
        struct submit_message submit;
        struct query query;
        struct recover_message recover;
        struct remains_message remains;
        struct text_message text;
        struct exit_message exit;
        struct ask_message ask;

        struct devices devices;
        struct started_reply started;
        struct prepared_reply prepared;
        struct check_reply checked;
        struct purge_reply purged;
        struct listen_reply listening;
        struct ports_reply ports;
        struct dial_reply dialled;
        struct stacks stacks;
        struct usage_reply usage;
        struct found_reply found;
        struct joined_reply joined;
        struct spawned_reply spawned;
        struct runs_reply runs;
        struct recovered_reply recovered;
    };
    struct arena *memory; /* of a decoded message; the struct may be moved by assignment */
};

/* Which members of a message's `from` are valid: none, the job, or the job and the rank. */
enum message_origin {
    FROM_NO_JOB,
    FROM_JOB,
    FROM_RANK, /* a MSG_LOG of job 0 is the keeper's own */
};

/* For qsort() and bsearch() on structs that begin with a struct sender. */
int sender_compare(const void *one, const void *other);

const char *message_name(enum message_type type);
enum message_origin message_origin(enum message_type type);

/* A reply to the request with this type and id. It has REPLY_OK and a zeroed body. */
struct message message_reply(enum message_type type, int id);

/* Fills in `frame`. Returns the JSON that it borrows, for the caller to free after sending. */
char *message_to_frame(const struct message *message, int run, struct frame *frame);

int message_from_frame(const struct frame *frame, struct message *message, struct error *err);

/* A deep copy without `data`, to keep beyond a call. Release it like a decoded one. */
void message_copy(const struct message *message, struct message *copy);

void message_release(struct message *message);

#endif
