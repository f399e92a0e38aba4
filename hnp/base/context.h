/* What every part of the HNP shares: the time, the settings, and the functions through which it
 * does all I/O. hnp/server/ supplies real links and sockets, and tests supply fakes. A "turn" is
 * one call of hnp_advance(). */
#ifndef MUSTER_HNP_BASE_CONTEXT_H
#define MUSTER_HNP_BASE_CONTEXT_H

#include "transport/link.h"
#include "transport/protocol/call.h"
#include "util/list.h"

struct host_list;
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
    void (*finish)(void *client, int status); /* the client's request is over */

    /* Joins the peer's mount stream to a server, as in ship/mirror/sftp.h, until either ends. */
    int (*serve_directory)(void *owner, struct peer *peer, const char *directory, const char *rules,
                           struct error *err);

    /* Runs the task on a thread, and later calls task_done(). Does neither on failure. */
    int (*start_task)(void *owner, struct task *task, struct error *err);
};

/* The pointers are borrowed for the HNP's life. */
struct hnp_settings {
    const char *hostname;
    const char *machine;                /* as from machine_identify(); may be NULL */
    const char *cluster;                /* the standing cluster's name; NULL for a direct run */
    const char *log_path;               /* its log; NULL for a direct run */
    const struct host_list *allocation; /* the scheduler's, in which the HNP runs; may be NULL */
    struct strv addable_hosts;          /* borrowed: for runs that give no --allow-add-host */
    const struct link_settings *links;  /* for a run's record; may be NULL */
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
    long last_job_end;       /* `ledger_version` when a job was last freed */
    double links_due;        /* when the registry next looks at all links */
    struct call_table calls; /* to all daemons, keepers and clients */
    int last_id;
};

void context_init(struct context *context, const struct hnp_io *io,
                  const struct hnp_settings *settings);
void context_begin_turn(struct context *context);

/* Whether the time `when` has come. If not, hnp_advance() will be called again by then. */
bool context_is_due(struct context *context, double when);

void context_wake(struct context *context); /* notes the time of an event and asks for a turn */
void context_ledger_changed(struct context *context);
void context_check_links_by(struct context *context, double when);
int context_next_id(struct context *context); /* for a stream, or a login's question */

/* The seconds to leave between two passes over `size` ranks or hosts, so that frequent events
 * cannot fill the CPU with such passes. 0 for a small `size`. */
double pause_for_pass(int size);

/* Writes a line to a standing cluster's log. Does nothing in a direct run. */
void context_log(struct context *context, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Increments `*last`, wrapping from INT_MAX to 1, and returns the new value. */
int next_id(int *last);

#endif
