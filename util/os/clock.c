#include "util/os/clock.h"

#include <time.h>

double clock_seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

struct timeval clock_interval(double seconds)
{
    long long microseconds = seconds > 0 ? (long long)(seconds * 1e6) + 1 : 0;

    return (struct timeval){.tv_sec = microseconds / 1000000, .tv_usec = microseconds % 1000000};
}
