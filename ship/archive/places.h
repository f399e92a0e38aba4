/* The names under which shipped and preloaded files lie on a host. */
#ifndef MUSTER_SHIP_ARCHIVE_PLACES_H
#define MUSTER_SHIP_ARCHIVE_PLACES_H

#include <stdbool.h>

#include "util/strv.h"

#define CACHE_VERSION "1"
#define ROOT_NAME "muster-root"     /* a shipped tree mirrors the head's paths under this */
#define WORK_STEM "/muster-work."   /* the run's own directory, where ranks may start */
#define GLIBC_FOLDER ".glibc"       /* in a tree */
#define LOADER_NAME "ld.so"         /* in that */
#define FALLBACK_FOLDER ".fallback" /* in a tree: NAME/NAME for a host that lacks library NAME */

/* What follows `folder` in `path`: "", or from a slash on. NULL unless both are absolute, and
 * `path` begins with all the parts of `folder` and does not leave it by "..". It looks at no file.
 */
const char *place_within(const char *folder, const char *path);
const char *place_within_any(const struct strv *folders, const char *path);

/* Equal for a file on a shared file system, or a faithful copy. The caller frees it. */
char *link_stamp(const char *path);

/* Adds the directories that may hold this user's cache, the best first. */
void places_for_cache(struct strv *folders);

#endif
