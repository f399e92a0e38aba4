#include "daemon/taken_cpus.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "keeper/os/cpu_locks.h"
#include "util/alloc.h"
#include "util/os/clock.h"
#include "util/os/events.h"

static const double LOCK_SECONDS = 0.25, POLL_SECONDS = 1;

enum {
    PAUSE_MICROSECONDS = 1000
};

static char *list_taken(int fd, enum lock_kind kind)
{
    CLEANUP(ints_clear) struct ints cpus = {0};

    cpu_locks_of_others(fd, kind, getpid(), &cpus);

    return ranges_format(cpus.items, cpus.count);
}

static bool is_full(int fd, const struct topology *topology)
{
    CLEANUP(ints_clear) struct ints cpus = {0};
    bool full = true;

    cpu_locks_of_others(fd, LOCK_CPUS, getpid(), &cpus);
    for (int i = 0; i < topology->thread_count && full; i++)
        full = ints_set_has(&cpus, topology->os_index[i]);
    return full;
}

/* Gives up at once if all CPUs are taken, since the lock's holder cannot change that. */
static bool await_lock(int fd, const struct topology *topology)
{
    double deadline = clock_seconds() + LOCK_SECONDS;

    while (flock(fd, LOCK_EX | LOCK_NB) < 0) {
        if (errno != EWOULDBLOCK || clock_seconds() > deadline || is_full(fd, topology))
            return false;
        usleep(PAUSE_MICROSECONDS);
    }
    return true;
}

void taken_cpus_unlock(struct taken_cpus *self)
{
    if (self->has_lock)
        flock(self->fd, LOCK_UN);
    self->has_lock = false;
}

static void on_timer(int fd, short what, void *owner)
{
    struct taken_cpus *self = owner;
    char *cpus = list_taken(self->fd, LOCK_CPUS), *gpus = list_taken(self->fd, LOCK_GPUS);

    (void)fd, (void)what;
    taken_cpus_unlock(self);
    if (strcmp(cpus, self->cpus) != 0 || strcmp(gpus, self->gpus) != 0)
        wire_send_message(
            self->channel, 0,
            &(struct message){.type = MSG_HEARTBEAT, .heartbeat.taken = {cpus, gpus}});
    free(self->cpus);
    free(self->gpus);
    self->cpus = cpus;
    self->gpus = gpus;
    timer_start(self->timer, POLL_SECONDS);
}

struct taken_cpus *taken_cpus_create(struct event_base *base, struct wire *channel,
                                     const struct topology *topology)
{
    struct taken_cpus *self = xmalloc(sizeof *self);

    *self = (struct taken_cpus){.channel = channel, .fd = cpu_locks_open()};
    self->has_lock = await_lock(self->fd, topology);
    self->cpus = list_taken(self->fd, LOCK_CPUS);
    self->gpus = list_taken(self->fd, LOCK_GPUS);
    self->timer = timer_new(base, on_timer, self);
    timer_start(self->timer, LOCK_SECONDS);
    return self;
}

void taken_cpus_free(struct taken_cpus *self)
{
    event_free(self->timer);
    if (self->fd >= 0)
        close(self->fd);
    free(self->cpus);
    free(self->gpus);
    free(self);
}
