#include "util/os/events.h"

#include <unistd.h>

#include "util/alloc.h"
#include "util/os/clock.h"

struct event *watch_readable(struct event_base *base, int fd, event_callback_fn call, void *owner)
{
    struct event *event = must_have(event_new(base, fd, EV_READ | EV_PERSIST, call, owner));

    event_add(event, NULL);
    return event;
}

struct event *watch_writable(struct event_base *base, int fd, event_callback_fn call, void *owner)
{
    return must_have(event_new(base, fd, EV_WRITE, call, owner));
}

void watch_close(struct event *event)
{
    if (event == NULL)
        return;
    int fd = event_get_fd(event);
    event_free(event);
    close(fd);
}

struct event *timer_new(struct event_base *base, event_callback_fn call, void *owner)
{
    return must_have(evtimer_new(base, call, owner));
}

void timer_start(struct event *timer, double seconds)
{
    struct timeval interval = clock_interval(seconds);

    evtimer_add(timer, &interval);
}

void buffer_add(struct evbuffer *buffer, const void *bytes, size_t size)
{
    if (size && evbuffer_add(buffer, bytes, size) < 0)
        out_of_memory();
}
