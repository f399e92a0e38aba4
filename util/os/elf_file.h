/* Reads what an ELF program of this machine's word size imports. */
#ifndef MUSTER_UTIL_OS_ELF_FILE_H
#define MUSTER_UTIL_OS_ELF_FILE_H

#include <stdbool.h>

/* Whether the program is known to use no library but libc, and to start or load no other code. */
bool elf_is_self_contained(const char *path);

#endif
