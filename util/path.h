/* Makes a relative path absolute. */
#ifndef MUSTER_UTIL_PATH_H
#define MUSTER_UTIL_PATH_H

/* `path` as seen from the directory `cwd`. The caller frees it. */
char *path_from(const char *cwd, const char *path);

#endif
