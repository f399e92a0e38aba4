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

/* Adds the libraries in `folders` that the ELF file needs, even indirectly, dependencies first. */
void libraries_add_needed(struct strv *paths, const char *file, const struct strv *folders);

/* Reads one line of the list that the loader prints for ldd. Adds the library's path to `found`, or
 * its name to `missing`. */
void libraries_read_listed(const char *line, struct strv *found, struct strv *missing);

/* dlopen() for a library that is in no file. The bytes are copied. */
void *library_open_bytes(const void *bytes, size_t size);

bool library_is_glibc(const char *name);
void libraries_of_glibc(const char *libc,
                        struct strv *paths); /* adds all its parts, itself first */

/* The first gives this process's loader. The second adds that, then the rest of its glibc. */
const char *libraries_own_loader(void);
void libraries_own_glibc(struct strv *paths);

#endif
