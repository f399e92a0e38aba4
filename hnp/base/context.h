/* What every part of the HNP shares: the time, its settings, and the functions through which it
 * acts on the world. The server fills those with real links and sockets, a test with its own. */
#ifndef MUSTER_HNP_BASE_CONTEXT_H
#define MUSTER_HNP_BASE_CONTEXT_H

#include "transport/link.h"
#include "transport/protocol/call.h"
#include "util/list.h"

struct task;

/* None of these may call back into the HNP. */
struct hnp_io {
    void *owner;
    double (*now)(void *owner);
    void (*wake)(void *owner); /* call hnp_advance() soon */
    void (*log)(void *owner, const char *line);

    /* As in link.h. */
    struct link *(*open)(void *owner, const struct link_target *target,
                         const struct link_handler *handler, void *host);
    void (*send)(struct link *link, const struct frame *frame);
    void (*answer)(struct link *link, const char *text);
    void (*close)(struct link *link);
    bool (*reconnect)(struct link *link, const char *why);
    double (*last_heard)(const struct link *link);
    const char *(*kind)(const struct link *link);
    const char *(*reason)(const struct link *link);
    const char *(*take_slurm_error)(struct link *link);
    bool (*is_here)(const struct link_target *target);

    void (*tell)(void *client, const struct frame *frame);
    void (*finish)(void *client, int status); /* its request is over, and freed */

    /* Has it performed, and later calls task_done(). On failure the task stays the caller's. */
    int (*start_task)(void *owner, struct task *task, struct error *err);
};

/* The strings are borrowed for the HNP's life. */
struct hnp_settings {
    const char *hostname;
    const char *cluster;  /* the standing cluster's name; NULL for a direct run */
    const char *log_path; /* likewise */
    int pid;
    double link_timeout, reconnect;
    bool is_debugged;       /* a parallel debugger has started us, and wants the ranks held */
    bool hosts_are_pretend; /* --launcher local: names on one machine are still distinct hosts */
};

struct context {
    struct hnp_io io;
    struct hnp_settings settings;
    double now, next_deadline;
    long ledger_version;     /* changes whenever a job that did not fit might */
    long last_job_end;       /* the version when one was freed */
    double links_due;        /* when the registry next looks at all links */
    struct call_table calls; /* to all daemons, keepers and clients */
    int last_id;
};

void context_init(struct context *context, const struct hnp_io *io,
                  const struct hnp_settings *settings);
void context_begin_turn(struct context *context);

/* Whether `when` has come. If not, the HNP is advanced again by then. */
bool context_is_due(struct context *context, double when);

void context_wake(struct context *context); /* notes the time of an event and asks for a turn */
void context_ledger_changed(struct context *context);
void context_check_links_by(struct context *context, double when);
int context_next_id(struct context *context); /* for a stream, or a login's question */

/* How long to leave between two passes over so many ranks or hosts, if events may ask for any
 * number of them. It bounds their share of the CPU, and is 0 for a pass that costs little. */
double pause_for_pass(int size);

/* A line in a standing cluster's log. */
void context_log(struct context *context, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The next of a series that stays positive, however long the HNP lives. */
int next_id(int *last);

#endif
