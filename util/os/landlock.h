/* The part of the kernel's Landlock interface that muster uses. The headers of older systems lack
 * it, while a binary that is built there may run on a kernel that has it. */
#ifndef MUSTER_UTIL_OS_LANDLOCK_H
#define MUSTER_UTIL_OS_LANDLOCK_H

#include <stdint.h>

/* The system calls, which have these numbers on x86-64 and on AArch64. */
enum {
    LANDLOCK_CREATE_RULESET = 444,
    LANDLOCK_ADD_RULE = 445,
    LANDLOCK_RESTRICT_SELF = 446,
};

enum {
    LANDLOCK_ASK_VERSION = 1, /* a flag of LANDLOCK_CREATE_RULESET */
    LANDLOCK_PATH_RULE = 1,   /* a kind of rule for LANDLOCK_ADD_RULE */
};

enum landlock_right {
    LANDLOCK_EXECUTE = 1 << 0,
    LANDLOCK_WRITE_FILE = 1 << 1,
    LANDLOCK_READ_FILE = 1 << 2,
    LANDLOCK_FIRST_RIGHTS = (1 << 13) - 1, /* all that version 1 has */
    LANDLOCK_REFER = 1 << 13,              /* since version 2 */
    LANDLOCK_TRUNCATE = 1 << 14,           /* since version 3 */
};

struct landlock_path_rule {
    uint64_t rights;
    int32_t fd;
} __attribute__((packed));

#endif
