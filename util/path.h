/* Joins, splits and makes paths. The caller frees what is returned. */
#ifndef MUSTER_UTIL_PATH_H
#define MUSTER_UTIL_PATH_H

/* `path` as seen from the directory `cwd`. */
char *path_from(const char *cwd, const char *path);

char *path_folder(const char *path); /* all before the last '/' of an absolute path */

/* As mkdir -p. Returns -1 with errno. */
int path_make_folders(const char *path, unsigned mode);

const char *path_temporary_folder(void); /* $TMPDIR, or /tmp; not to be freed */

/* Opens a new file in the folder, and unlinks it. Returns -1 with errno. */
int path_open_scratch(const char *folder);

/* systemd-tmpfiles deletes old files in /tmp, but none below a folder that is locked. Returns the
 * descriptor that holds the lock, or -1. */
int path_lock_folder(const char *path);

#endif
