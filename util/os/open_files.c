#include "util/os/open_files.h"

#include <limits.h>
#include <stdlib.h>

#include "util/alloc.h"

#define VARIABLE "MUSTER_USERS_OPEN_FILES"

static struct rlimit users;

struct rlimit open_files_raise(void)
{
    const char *passed = getenv(VARIABLE);
    int soft;

    getrlimit(RLIMIT_NOFILE, &users);
    if (passed && parse_int(passed, 0, INT_MAX, &soft) && (rlim_t)soft < users.rlim_cur)
        users.rlim_cur = (rlim_t)soft;
    unsetenv(VARIABLE);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){users.rlim_max, users.rlim_max});
    return users;
}

void open_files_pass_on(struct strv *env)
{
    if (users.rlim_cur < users.rlim_max)
        strv_take(env, xasprintf(VARIABLE "=%d", (int)users.rlim_cur));
}
