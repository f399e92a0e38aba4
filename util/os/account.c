#include "util/os/account.h"

#include <pthread.h>
#include <unistd.h>

static struct passwd *found; /* constant once set */

static void look_up(void)
{
    static struct passwd entry;
    static char strings[16384];

    getpwuid_r(getuid(), &entry, strings, sizeof strings, &found);
}

const struct passwd *account_own(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, look_up);
    return found;
}
