#include "keeper/pmix/watchdog.h"

#include <semaphore.h>
#include <signal.h>
#include <time.h>

#include "keeper/pmix/info.h"
#include "util/alloc.h"
#include "util/os/events.h"

enum {
    TICK_SECONDS = 10,
    ANSWER_SECONDS = 2
};

struct watchdog {
    const struct pmix_library *library;
    struct event *tick;
    sem_t idle;       /* taken while a task is under way */
    int missed_ticks; /* counted, not timed, as the keeper may be suspended with its job */
};

static void on_done(pmix_status_t status, void *owner)
{
    (void)status;
    sem_post(&((struct watchdog *)owner)->idle);
}

static void start_task(struct watchdog *self)
{
    pmix_proc_t nobody = proc_named("no job", 0);

    self->missed_ticks = 0;
    library_set_alarm(true);
    self->library->deregister_nspace(nobody.nspace, on_done, self);
    library_set_alarm(false);
}

static void on_tick(int fd, short what, void *owner)
{
    struct watchdog *self = owner;

    (void)fd, (void)what;
    if (sem_trywait(&self->idle) == 0)
        start_task(self);
    else if (++self->missed_ticks == LIBRARY_TIMEOUT_SECONDS / TICK_SECONDS)
        raise(SIGALRM);
    timer_start(self->tick, TICK_SECONDS);
}

struct watchdog *watchdog_start(struct event_base *base, const struct pmix_library *library)
{
    struct watchdog *self = xmalloc(sizeof *self);

    *self = (struct watchdog){.library = library, .tick = timer_new(base, on_tick, self)};
    sem_init(&self->idle, 0, 1);
    timer_start(self->tick, TICK_SECONDS);
    return self;
}

bool watchdog_gets_answer(struct watchdog *self)
{
    struct timespec deadline;

    if (sem_trywait(&self->idle) == 0)
        start_task(self);
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += ANSWER_SECONDS;
    return sem_timedwait(&self->idle, &deadline) == 0 && sem_post(&self->idle) == 0;
}
