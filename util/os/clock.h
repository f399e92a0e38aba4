/* The monotonic clock. */
#ifndef MUSTER_UTIL_OS_CLOCK_H
#define MUSTER_UTIL_OS_CLOCK_H

#include <sys/time.h>
#include <time.h>

double clock_seconds(void);
double clock_of_thread(void);                  /* the calling thread's CPU time */
struct timeval clock_interval(double seconds); /* for libevent; never negative */

static inline long long nanoseconds_of(struct timespec time)
{
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

#endif
