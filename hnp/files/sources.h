/* Finds, on a thread, the files that a job is to send: the run's preloads, and its shipped
 * programs. */
#ifndef MUSTER_HNP_FILES_SOURCES_H
#define MUSTER_HNP_FILES_SOURCES_H

#include "cli/run_spec.h"
#include "hnp/base/client_ref.h"
#include "hnp/base/task.h"
#include "ship/archive/snapshot.h"
#include "ship/bundle.h"

/* Release it as a task. */
struct sources {
    struct task task;
    struct strv paths;            /* to preload */
    struct job_program *programs; /* those to preload, then those to ship */
    int preloaded_count, shipped_count;
    bool is_spawn;
    bool is_for_restarts;            /* the files must stay as they are now */
    struct snapshot snapshot;        /* of those */
    bool has_changed;                /* since then, one of the shipped files */
    struct bundle preloads, shipped; /* each may stay empty */
    bool lacks_preloads;             /* which matters to a spawn only if it has a new host */
    bool has_failed;
    struct error preloads_err, err;
};

bool sources_are_wanted(const struct run_spec *spec);

/* `programs` are the job's, whose `cwd` may be NULL and whose `env` adds to the run's. */
struct sources *sources_start(const struct run_spec *spec, const struct job_program *programs,
                              int count, bool is_spawn, struct context *context);

/* For a restart, which sends the same: finds out whether the head's own ranks can still use the
 * originals. */
void sources_check_again(struct sources *sources, struct context *context);

/* Returns whether they are known, or have failed. Until then the user is told of a long wait. */
bool sources_await(struct sources *sources, struct client_ref *client);

/* The head's path for what follows the run's own directory: in a preload, or else where muster was
 * started. The caller frees it. */
char *sources_original(const struct run_spec *spec, const char *in_work);

/* Has a program that is preloaded called by its copy's name. `wdir` may be NULL. */
void sources_rename(const struct run_spec *spec, const char *wdir, struct strv *argv);

#endif
