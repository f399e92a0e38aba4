/* The names of the directories that hold shipped and preloaded files on a host, and tests on
 * paths. */
#ifndef MUSTER_SHIP_ARCHIVE_PLACES_H
#define MUSTER_SHIP_ARCHIVE_PLACES_H

#include <stdbool.h>

#include "util/strv.h"

#define CACHE_VERSION "1"
#define ROOT_NAME "muster-root"     /* a shipped tree mirrors the head's paths under this */
#define USERS_FOLDER "users"        /* beside that: a file for each keeper that uses the tree */
#define WORK_STEM "/muster-work."   /* the run's own directory, where ranks may start */
#define RECORDS_FOLDER ".muster"    /* in a directory that results come home to */
#define STAGING_STEM ".incoming."   /* there: a generation of changes that is not yet whole */
#define GLIBC_FOLDER ".glibc"       /* in a tree */
#define LOADER_NAME "ld.so"         /* in GLIBC_FOLDER */
#define FALLBACK_FOLDER ".fallback" /* in a tree: NAME/NAME for a host that lacks library NAME */

/* Returns the part of `path` after `folder`: "" or text that starts with a slash. Returns NULL
 * unless both are absolute and `path` lies in `folder`, without leaving it by "..". This compares
 * text only, and follows no links. */
const char *place_within(const char *folder, const char *path);
const char *place_within_any(const struct strv *folders, const char *path);

/* The same for a manifest's paths, which are relative and plain. `folder` may be "", and the result
 * has no leading slash. */
const char *place_below(const char *folder, const char *path);

/* A text that is equal on hosts that share the file or directory. The caller frees it. */
char *place_mark(const char *path);

/* Adds the directories that may hold this user's cache, the best first. */
void places_for_cache(struct strv *folders);

#endif
