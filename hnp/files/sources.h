/* Finds, on a thread, the files that a job is to send: the run's preloads, and its shipped
 * programs. */
#ifndef MUSTER_HNP_FILES_SOURCES_H
#define MUSTER_HNP_FILES_SOURCES_H

#include "cli/run_spec.h"
#include "hnp/base/client_ref.h"
#include "hnp/base/task.h"
#include "ship/archive/snapshot.h"
#include "ship/bundle.h"

/* Free it with task_release(). */
struct sources {
    struct task task;
    struct strv paths;            /* to preload */
    struct job_program *programs; /* those to preload, then those to ship */
    int preloaded_count, shipped_count;
    bool is_spawn;
    bool is_for_restarts;            /* a restart must send the files as they are now */
    struct snapshot snapshot;        /* copies of the files, for that purpose */
    bool has_changed;                /* a shipped file has changed since the first attempt */
    struct bundle preloads, shipped; /* each may stay empty */
    bool lacks_preloads;             /* see `preloads_err`; a spawn fails only on a new host */
    bool has_failed;
    struct error preloads_err, err;
};

bool sources_are_wanted(const struct run_spec *spec);

/* `programs` are the job's, whose `cwd` may be NULL and whose `env` adds to the run's. */
struct sources *sources_start(const struct run_spec *spec, const struct job_program *programs,
                              int count, bool is_spawn, struct context *context);

/* For a restart, which sends the first attempt's files again: updates `has_changed`, on a thread.
 * Ranks on the head use the original files only while those are unchanged. */
void sources_check_again(struct sources *sources, struct context *context);

/* Returns whether the search is over, even if it failed. Tells the user of a long wait. */
bool sources_await(struct sources *sources, struct client_ref *client);

/* Maps `in_work`, a path below the run's working directory on a host, to the head's path: within a
 * preloaded file or directory, or else below where muster was started. The caller frees it. */
char *sources_original(const struct run_spec *spec, const char *in_work);

/* If argv[0] is preloaded, replaces it with the name of its copy. `wdir` may be NULL. */
void sources_rename(const struct run_spec *spec, const char *wdir, struct strv *argv);

#endif
