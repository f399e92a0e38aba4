/* Functions of newer glibcs, for builds on those as old as 2.28. */
#ifndef MUSTER_UTIL_OS_OLD_GLIBC_H
#define MUSTER_UTIL_OS_OLD_GLIBC_H

#include <string.h>
#include <unistd.h>

#if !__GLIBC_PREREQ(2, 32)
const char *sigabbrev_np(int signal);
#endif

#if !__GLIBC_PREREQ(2, 34)
/* Makes system calls only, so a child may call it after vfork(). */
void closefrom(int first);
#endif

#endif
