/* A bundle: the list of files that the head sends for a job, either its programs with all that they
 * need (--ship) or the files to preload. These functions read files, so call them off the event
 * loop. A zeroed bundle is empty. */
#ifndef MUSTER_SHIP_BUNDLE_H
#define MUSTER_SHIP_BUNDLE_H

#include "ship/archive/manifest.h"
#include "ship/scan/scan.h"

struct bundle {
    struct manifest manifest;
    struct digest id;    /* the hash of the encoded manifest */
    struct bytes packed; /* the encoded manifest, compressed */

    /* Only for shipped programs. */
    struct scan_findings found;
    const char *machine;  /* NULL for any */
    struct digest family; /* as in struct offer_message */
};

int bundle_programs(struct bundle *bundle, const struct ship_request *request, struct error *err);

/* If the shipped files that are `wanted` whole have large packages, returns a sentence that names
 * them, for the caller to free. Reads no file. */
char *bundle_name_largest(const struct bundle *bundle, struct bytes wanted);

/* Lists files to preload: each of `paths`, and each program's file, under its base name. The
 * programs are as in struct ship_request. */
int bundle_files(struct bundle *bundle, const struct strv *paths,
                 const struct job_program *programs, int count, struct error *err);

/* Whether the path ends in ".", so that the directory's contents are preloaded without its name. */
bool bundle_preloads_contents(const char *path);

int bundle_pack(struct bundle *bundle, struct error *err); /* fills in `id` and `packed` */

/* Returns whether any listed file has changed since the bundle was made. */
bool bundle_check_again(const struct bundle *bundle);

void bundle_clear(struct bundle *bundle);

#endif
