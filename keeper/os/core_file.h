/* Finds out where the kernel has put the core dump of a process. */
#ifndef MUSTER_KEEPER_OS_CORE_FILE_H
#define MUSTER_KEEPER_OS_CORE_FILE_H

#include <sys/types.h>

/* Returns text to follow "dumped core", such as "in /work/core.12", which the caller frees.
 * `directory` is where the process started. */
char *core_file_describe(pid_t pid, const char *directory);

#endif
