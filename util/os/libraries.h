/* Shared objects: those that a process has loaded, and where this host keeps its own. */
#ifndef MUSTER_UTIL_OS_LIBRARIES_H
#define MUSTER_UTIL_OS_LIBRARIES_H

#include <sys/types.h>

#include "util/strv.h"

void libraries_of_process(pid_t pid, struct strv *paths);
/* The first whose file name starts with `stem`, or NULL. */
const char *libraries_find(const struct strv *paths, const char *stem);

/* Adds the folders of /etc/ld.so.conf, and those that the loader searches after them. */
void libraries_system_folders(struct strv *folders);

/* The first of `folders` that has a file `name`, as a path that the caller frees; or NULL. */
char *libraries_search(const struct strv *folders, const char *name);

/* Adds what the ELF file needs from `folders`, however indirectly, each after what that needs. */
void libraries_add_needed(struct strv *paths, const char *file, const struct strv *folders);

/* Whether a library of that name is part of glibc. All but the loader are in `glibc_libraries`. */
bool library_is_glibc(const char *name);
extern const char *const glibc_libraries[]; /* ends with NULL */

/* The loader of this process, and the folder of its libc. The caller frees the second. */
const char *libraries_own_loader(void);
char *libraries_own_folder(void);

#endif
