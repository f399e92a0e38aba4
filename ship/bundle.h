/* What the head is to send for a job: its programs with all that they need (--ship), or the files
 * to preload. These functions read files, so they belong on a thread. A zeroed bundle is empty. */
#ifndef MUSTER_SHIP_BUNDLE_H
#define MUSTER_SHIP_BUNDLE_H

#include "ship/archive/manifest.h"
#include "transport/protocol/message.h"

struct bundle {
    struct manifest manifest;

    /* Only for shipped programs. */
    struct digest id;    /* of the manifest */
    struct bytes packed; /* likewise */
    struct relocation relocation;
    int glibc;           /* the x of the version 2.x that they need; 0 for any */
    const char *machine; /* NULL for any */
};

/* In both, each program has a `cwd`, and its `env` is all of its variables. */
int bundle_programs(struct bundle *bundle, const struct job_program *programs, int count,
                    struct error *err);

/* Each of `paths` and of the programs goes under its base name. */
int bundle_files(struct bundle *bundle, const struct strv *paths,
                 const struct job_program *programs, int count, struct error *err);

/* Returns whether any of the shipped files has changed since. The stamps by which a host tells that
 * it shares the user's directory become those of the files as they are now. */
bool bundle_check_again(struct bundle *bundle);

void bundle_clear(struct bundle *bundle);

#endif
