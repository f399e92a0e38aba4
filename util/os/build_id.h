/* The GNU build id of this executable, which tells one build of muster from any other. */
#ifndef MUSTER_UTIL_OS_BUILD_ID_H
#define MUSTER_UTIL_OS_BUILD_ID_H

/* In hexadecimal. The caller frees it. */
char *build_id(void);

#endif
