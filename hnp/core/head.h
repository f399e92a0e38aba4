/* The HNP's mind: one ledger of hosts and the runs that share it. Events come in through the
 * functions here and all effects leave through `struct head_io`, so a test can be its whole world.
 *
 * An event only records what happened and answers what it can at once. head_advance() then moves
 * every run and job on as far as it can, so nothing is freed under a caller's feet. */
#ifndef MUSTER_HNP_CORE_HEAD_H
#define MUSTER_HNP_CORE_HEAD_H

#include <sys/types.h>

#include "cli/options.h"
#include "transport/link.h"

struct head;
struct run;

struct file_piece {
    char *bytes;
    size_t size; /* the room in `bytes`; then how much was read, which is less only at the end */
    off_t offset;
    int mode; /* filled in */
};

/* None of these may call back into the head. */
struct head_io {
    void *context;
    double (*now)(void *context);
    void (*wake)(void *context); /* call head_advance() soon */
    void (*log)(void *context, const char *line);
    int (*read_file)(const char *path, struct file_piece *piece, struct error *err);

    /* As in link.h. */
    struct link *(*open)(void *context, const struct link_target *target,
                         const struct link_handler *handler, void *owner);
    void (*send)(struct link *link, const struct frame *frame);
    void (*close)(struct link *link);
    double (*last_heard)(const struct link *link);
    const char *(*kind)(const struct link *link);
    const char *(*reason)(const struct link *link);
    bool (*is_here)(const struct link_target *target);

    void (*tell)(void *client, const struct frame *frame);
    void (*finish)(void *client, int status); /* the run is over and its pointer dead */
};

/* The strings are borrowed for the head's life. */
struct head_settings {
    const char *hostname;
    const char *cluster;  /* the standing cluster's name; NULL for a direct run's head */
    const char *log_path; /* likewise */
    int pid;
    double link_timeout;
    bool hosts_are_pretend; /* --launcher local: names on one machine are still distinct hosts */
};

struct head *head_create(const struct head_io *io, const struct head_settings *settings);

/* Closes all links. No run may be left but those of --stop, which now finish. */
void head_free(struct head *head);

/* Starts on what a client asked for, in any mode but help and version. Borrows `options` until the
 * run finishes. `name` is fresh and unguessable. */
struct run *head_submit(struct head *head, const struct options *options, const char *name,
                        void *client);

void head_client_frame(struct run *run, const struct frame *frame);

/* Ends the run. Nothing more is told to the client, but `finish` is still called. */
void head_client_lost(struct run *run);

/* Ends every run, as --stop does. */
void head_stop(struct head *head);

/* Returns the time by which it must be called again; INFINITY if only an event can matter. */
double head_advance(struct head *head);

/* Whether the head was stopped, or is a direct run's, and no run is left but --stop's own. */
bool head_is_done(const struct head *head);

#endif
