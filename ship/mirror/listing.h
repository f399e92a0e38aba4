/* What hosts get of the user's directory for one job: its place and rules, the proof of sharing it,
 * and the files that walk.h finds. This reads files, so call it off the event loop. */
#ifndef MUSTER_SHIP_MIRROR_LISTING_H
#define MUSTER_SHIP_MIRROR_LISTING_H

#include "ship/archive/ignore.h"
#include "ship/bundle.h"
#include "ship/scan/links.h"

#define PROOF_STEM ".muster-proof."

/* What a run's later listings must know of its earlier ones. All are real paths. */
struct listing_history {
    struct strv named;        /* listed whether or not this job's arguments name them */
    struct strv environments; /* what is in the directory, but is sent in the shipped tree */
};

/* Set the first group of fields, and zero the rest. The listing owns all that it points to. */
struct listing {
    char *home_rules; /* for ignore_add(); listing_make_rules() gives them for a run's first job */
    char *collect;    /* a directory to leave out, as results go there; or NULL */
    long long limit;  /* bytes */
    struct listing_history history;
    long long run_began_at; /* only for a spawn: `began_at` of the run's first listing */

    char *directory;     /* its real path */
    long long began_at;  /* the time of day, in nanoseconds */
    bool is_partial;     /* it is the home directory or the like, so only named files are listed */
    struct bundle files; /* `id` is manifest_sum() */
    char *rules;         /* those, and more for what is listed but cannot come home */
    struct strv renamed; /* as in struct directory_message */
    struct strv notes;   /* for the user */
    char *refusal;       /* unless NULL, the directory is too large, and is not listed */
    char *proof;         /* the path of a new file there, by which a host shows that it shares it */
    int proof_lock;
};

int listing_begin(struct listing *self, const char *cwd,
                  struct error *err);                                  /* finds the directory */
void listing_make_rules(struct listing *self, const char *user_rules); /* which may be NULL */

/* Notes the environments in the directory, and marks the commands' words that lead into it. */
void listing_mark_shipped(struct listing *self, struct bundle *shipped);

/* Makes `proof`. A directory that cannot be written to gets none. */
void listing_make_proof(struct listing *self);

void listing_remove_proof(struct listing *self);
void listing_clear(struct listing *self);

/* For real paths. The first gives the part below the directory, or NULL. The second is false in an
 * environment that --ship sends. */
const char *listing_within(const struct listing *self, const char *path);
bool listing_mirrors(const struct listing *self, const char *path);

bool listing_holds_program(const struct listing *self, const char *path); /* and all links to it */

/* Resolves all links but one at the end, whose name may matter. NULL if there is no such folder.
 * The caller frees it. */
char *listing_resolve_folders(const char *path);

void listing_history_add(struct listing_history *self, const struct listing_history *more);
void listing_history_clear(struct listing_history *self);

#endif
