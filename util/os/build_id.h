/* What tells this build of muster from any other: the linker's hash of the program. */
#ifndef MUSTER_UTIL_OS_BUILD_ID_H
#define MUSTER_UTIL_OS_BUILD_ID_H

/* In hexadecimal. The caller frees it. */
char *build_id(void);

#endif
