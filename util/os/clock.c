#include "util/os/clock.h"

#include <time.h>

static double read_clock(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

double clock_seconds(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

double clock_of_thread(void)
{
    return read_clock(CLOCK_THREAD_CPUTIME_ID);
}

struct timeval clock_interval(double seconds)
{
    long long microseconds = seconds > 0 ? (long long)(seconds * 1e6) + 1 : 0;

    return (struct timeval){.tv_sec = microseconds / 1000000, .tv_usec = microseconds % 1000000};
}
