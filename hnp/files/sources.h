/* Finds, on a thread, the files that a job is to send: its shipped programs, and the run's preloads
 * or the user's directory. */
#ifndef MUSTER_HNP_FILES_SOURCES_H
#define MUSTER_HNP_FILES_SOURCES_H

#include <stdatomic.h>

#include "cli/run_spec.h"
#include "hnp/base/client_ref.h"
#include "hnp/base/task.h"
#include "ship/archive/snapshot.h"
#include "ship/mirror/listing.h"

/* What a run knows of the user's directory and software. It owns the strings, which are NULL until
 * its first job has found its files. */
struct run_mirror {
    char *directory;
    char *rules;      /* as `home_rules` of struct listing */
    char *host_rules; /* as `rules` of the latest listing */
    bool is_partial;
    long long began_at; /* as in struct listing */
    struct listing_history history;
    struct ship_history shipped;
    long applied; /* how many generations of changes have come home */
};

struct sources_request {
    const struct run_spec *spec;
    const struct job_program *programs; /* `cwd` may be NULL, and `env` adds to the run's */
    int program_count;
    bool is_spawn;
    bool needs_no_copy; /* no host will be sent the directory */
    const struct run_mirror *mirror;
    struct sources *first; /* for a restart, the first attempt's; or NULL */
};

struct sources {
    struct task task;
    atomic_int holders;
    atomic_int readers;    /* those of the holders that send its files */
    struct sources *first; /* itself; or for a restart the one that has the next three */
    struct bundle preloads, shipped, sshfs; /* each may stay empty */
    struct snapshot snapshot;               /* copies of those files, for restarts */
    struct listing listing; /* its `directory` is NULL unless the run mirrors or ships */
    long applied;           /* the run's count when the listing began */

    int number; /* later listings have higher ones */

    char *cwd;
    struct strv paths;         /* to preload */
    struct strv also, secrets; /* as in struct ship_request */
    struct ship_history earlier;
    struct job_program *programs; /* those to preload, then the job's */
    int preloaded_count, program_count;
    bool ships, mirrors, mounts, makes_copies, needs_proof;
    bool is_spawn, is_for_restarts;

    bool has_changed;    /* a shipped file has changed since the first attempt */
    bool lacks_preloads; /* see `preloads_err`; a spawn fails only on a new host */
    bool has_failed;
    struct error preloads_err, err;
};

bool sources_are_wanted(const struct run_spec *spec);

/* Give the result up with sources_release(). */
struct sources *sources_start(const struct sources_request *request, struct context *context);
void sources_release(struct sources *sources); /* accepts NULL */

/* Keep the lists of files alive, whatever becomes of the task. Either thread may let go. */
struct sources *sources_hold(struct sources *sources);
void sources_let_go(struct sources *self);

/* Returns whether the search is over, even if it failed. Tells the user of a long wait. */
bool sources_await(struct sources *sources, struct client_ref *client);

void run_mirror_learn(struct run_mirror *mirror, const struct sources *sources);
void run_mirror_clear(struct run_mirror *mirror);

/* Maps `in_work`, a path below the run's working directory on a host, to the head's path: within a
 * preloaded file or directory, or else below where muster was started. The caller frees it. */
char *sources_original(const struct run_spec *spec, const char *in_work);

/* If argv[0] is preloaded, replaces it with the name of its copy. `wdir` may be NULL. */
void sources_rename(const struct run_spec *spec, const char *wdir, struct strv *argv);

#endif
