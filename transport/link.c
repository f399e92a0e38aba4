#include "transport/link.h"

#include <errno.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "transport/dial/child.h"
#include "transport/wire.h"
#include "util/alloc.h"
#include "util/clock.h"
#include "util/environment.h"

struct linker {
    struct event_base *base;
    const struct link_settings *settings;
    struct reaper *reaper;
};

struct link {
    struct linker *linker;
    const struct link_handler *handler;
    void *owner;
    struct child *child;
    int stream;
    size_t greeted;
    struct event *event;
    struct wire *wire;
    struct error err;
};

struct linker *linker_create(struct event_base *base, const struct link_settings *settings)
{
    struct linker linker = {base, settings, reaper_create(base)};

    return xmemdup(&linker, sizeof linker);
}

void linker_free(struct linker *linker)
{
    if (linker == NULL)
        return;
    reaper_free(linker->reaper);
    free(linker);
}

bool link_target_is_here(const struct link_target *target)
{
    char own[256] = "";

    gethostname(own, sizeof own - 1);
    return !target->user && !target->port &&
           (strcmp(target->name, "localhost") == 0 || strcmp(target->name, own) == 0);
}

static void on_frame(void *argument, const struct frame *frame)
{
    struct link *link = argument;

    link->handler->frame(link->owner, frame);
}

static void on_closed(void *argument, const char *why)
{
    struct link *link = argument;

    link->handler->closed(link->owner, why ? why : "muster's daemon ended");
}

static void on_greeting(evutil_socket_t fd, short what, void *argument)
{
    static const struct wire_handler handler = {on_frame, on_closed};
    struct link *link = argument;
    char marker[sizeof DAEMON_MARKER - 1];
    ssize_t got = what & EV_READ ? read(fd, marker, sizeof marker - link->greeted) : 0;

    if (got > 0 && (link->greeted += (size_t)got) < sizeof marker)
        return;
    event_del(link->event);
    if (got <= 0) {
        on_closed(link, link->err.text);
        return;
    }
    link->wire = wire_open(link->linker->base, fd, fd, &handler, link);
    link->stream = -1;
}

struct link *link_open(struct linker *linker, const struct link_target *target,
                       const struct link_handler *handler, void *owner)
{
    struct link *link = xcalloc(1, sizeof *link);
    struct command command = {.is_muster = true};

    *link = (struct link){.linker = linker, .handler = handler, .owner = owner, .stream = -1};
    strv_split(&command.argv, "muster --daemon", " ");
    for (char **entry = environ; *entry; entry++)
        if (env_describes_host(*entry) || starts_with(*entry, "PATH=") ||
            starts_with(*entry, "LD_LIBRARY_PATH=") || strstr(*entry, "SAN_OPTIONS="))
            strv_add(&command.env, *entry);
    error_set(&link->err, "muster's daemon did not start");
    if (linker->settings->launcher == LAUNCHER_LOCAL || link_target_is_here(target))
        link->child = child_start(linker->reaper, &command, &link->stream, &link->err);
    else
        error_set(&link->err, "only local links are built so far");
    command_clear(&command);
    link->event = must_have(event_new(linker->base, link->stream,
                                      link->child ? EV_READ | EV_PERSIST : 0, on_greeting, link));
    struct timeval limit = clock_interval(link->child ? linker->settings->connect_timeout : 0);
    event_add(link->event, &limit);
    return link;
}

void link_send(struct link *link, const struct frame *frame)
{
    wire_send(link->wire, frame);
}

double link_last_heard(const struct link *link)
{
    return link->wire ? wire_last_heard(link->wire) : clock_seconds();
}

const char *link_kind(const struct link *link)
{
    (void)link;
    return "local";
}

const char *link_reason(const struct link *link)
{
    (void)link;
    return "this machine";
}

void link_close(struct link *link)
{
    if (link == NULL)
        return;
    event_free(link->event);
    wire_close(link->wire);
    if (link->stream >= 0)
        close(link->stream);
    child_release(link->child, FAREWELL_WAIT);
    free(link);
}
