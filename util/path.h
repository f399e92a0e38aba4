/* Joins, splits and makes paths. The caller frees what is returned. */
#ifndef MUSTER_UTIL_PATH_H
#define MUSTER_UTIL_PATH_H

#include "util/strv.h"

/* `path` as seen from the directory `cwd`. */
char *path_from(const char *cwd, const char *path);

/* Passes over a leading "./". The result is part of `path`. */
const char *path_without_dot(const char *path);

/* Adds each folder of a search path such as $PATH, as seen from `cwd`; or with a `name`, that file
 * in each. `list` and `name` may be NULL. */
void path_split_search(struct strv *paths, const char *list, const char *cwd, const char *name);

char *path_folder(const char *path); /* all before the last '/' of an absolute path */

/* The absolute path without ".", ".." and empty parts, so that it can be compared; "" for the root.
 * This follows no link. */
char *path_plain(const char *cwd, const char *path);

/* A pattern for glob() that matches `pattern` below `folder`, whose own name may hold any byte. */
char *path_pattern_below(const char *folder, const char *pattern);

/* As mkdir -p. Returns -1 with errno. */
int path_make_folders(const char *path, unsigned mode);

/* Like path_make_folders(), but fails with EPERM unless the folder is this user's and has mode 700.
 * With `may_chmod`, a folder of this user's is given that mode. */
int path_make_private(const char *path, bool may_chmod);

/* As rm -rf, but also for read-only folders, and never into another file system. The second keeps
 * the folder itself. */
void remove_tree(const char *path);
void remove_contents(const char *path);

const char *path_temporary_folder(void); /* $TMPDIR, or /tmp; not to be freed */

/* Opens a new file in the folder, and unlinks it. Returns -1 with errno. */
int path_open_scratch(const char *folder);

/* Removes what matches `pattern` in the folder, is older than a minute, and has no lock from
 * path_lock_folder(): what a killed process has left. */
void path_remove_abandoned(const char *folder, const char *pattern);

/* systemd-tmpfiles deletes old files in /tmp, but none below a folder that is locked. Returns the
 * descriptor that holds the lock, or -1. This locks a file too. */
int path_lock_folder(const char *path);

#endif
