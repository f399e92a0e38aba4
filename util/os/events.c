#include "util/os/events.h"

#include <errno.h>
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

struct event *watch_connect(struct event_base *base, int fd, const struct sockaddr_in *to,
                            event_callback_fn call, void *owner)
{
    struct event *event = watch_writable(base, fd, call, owner);

    if (connect(fd, (const struct sockaddr *)to, sizeof *to) < 0 && errno == EINPROGRESS)
        event_add(event, NULL);
    else
        event_active(event, EV_WRITE, 0);
    return event;
}

bool socket_is_connected(int fd)
{
    struct sockaddr_storage peer;

    return getpeername(fd, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0;
}

void socket_reset_on_close(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){true, 0}, sizeof(struct linger));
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
