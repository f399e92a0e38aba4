/* Shorthand for libevent's descriptor events, timers and buffers. */
#ifndef MUSTER_UTIL_OS_EVENTS_H
#define MUSTER_UTIL_OS_EVENTS_H

#include <event2/buffer.h>
#include <event2/event.h>
#include <netinet/in.h>
#include <stdbool.h>

/* A persistent event, already added. */
struct event *watch_readable(struct event_base *base, int fd, event_callback_fn call, void *owner);

/* A one-shot event, to be added when a write falls short. */
struct event *watch_writable(struct event_base *base, int fd, event_callback_fn call, void *owner);

/* Begins to connect a non-blocking socket. The event is added, and fires once that has succeeded or
 * failed, which socket_is_connected() tells. */
struct event *watch_connect(struct event_base *base, int fd, const struct sockaddr_in *to,
                            event_callback_fn call, void *owner);
bool socket_is_connected(int fd);

/* Makes close() send a TCP reset, which also leaves nothing in TIME_WAIT. */
void socket_reset_on_close(int fd);

/* Frees the event and closes its descriptor. Accepts NULL. */
void watch_close(struct event *event);

struct event *timer_new(struct event_base *base, event_callback_fn call, void *owner);

/* With 0 seconds it fires once the descriptors that are ready have had their turn. */
void timer_start(struct event *timer, double seconds);

void buffer_add(struct evbuffer *buffer, const void *bytes, size_t size); /* cannot fail */

#endif
