#include "transport/link.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/random.h>
#include <unistd.h>

#include "transport/channel.h"
#include "transport/protocol/resumable.h"
#include "transport/protocol/wire.h"
#include "util/alloc.h"
#include "util/os/clock.h"
#include "util/os/events.h"

static const double FIRST_PAUSE_SECONDS = 0.2, LONGEST_PAUSE_SECONDS = 8;
static const double CLOSING_SECONDS = 2;

struct link {
    struct connector *connector;
    const struct link_handler *handler;
    void *owner;
    struct link_target target; /* with copies of the strings */
    struct channel *channel;
    struct wire *wire;

    /* The rest is for --reconnect, where the wire lies on a stream that outlasts the channels. */
    struct resumable *stream;
    struct link_key key;
    enum {
        LINK_NEW,
        LINK_UP,
        LINK_SILENT, /* its channel is about to be dropped */
        LINK_RECONNECTING,
        LINK_CLOSING, /* closed, but the daemon has yet to hear that this is the end */
    } state;
    struct error outage, last_failure;
    struct event *next_try, *deadline;
    double pause, resumed_at;
    int tries;
};

static void open_channel(struct link *link);

static void destroy(struct link *link)
{
    link->connector->closing -= link->state == LINK_CLOSING;
    resumable_close(link->stream);
    channel_close(link->channel);
    if (link->deadline) {
        event_free(link->deadline);
        event_free(link->next_try);
    }
    free((char *)link->target.name);
    free((char *)link->target.user);
    free(link);
}

/* `why` is a copy, since the handler may close the link, and then still read it. */
static void report_closed(struct link *link, struct error why)
{
    link->state = LINK_NEW;
    link->handler->closed(link->owner, why.text);
}

static void on_deadline(evutil_socket_t fd, short what, void *argument)
{
    struct link *link = argument;
    struct error why;

    (void)fd, (void)what;
    if (link->state == LINK_CLOSING) {
        destroy(link);
        return;
    }
    error_set(&why, "its link did not come back within %g s (--reconnect): %s",
              link->connector->settings->reconnect, link->last_failure.text);
    report_closed(link, why);
}

static void begin_outage(struct link *link)
{
    link->state = LINK_RECONNECTING;
    link->pause = FIRST_PAUSE_SECONDS;
    link->tries = 1;
    error_set(&link->last_failure, "it does not answer");
    timer_start(link->next_try, 0);
    timer_start(link->deadline, link->connector->settings->reconnect);
    link->handler->interrupted(link->owner, link->outage.text);
}

static void on_next_try(evutil_socket_t fd, short what, void *argument)
{
    struct link *link = argument;

    (void)fd, (void)what;
    resumable_detach(link->stream);
    if (link->state == LINK_SILENT) {
        begin_outage(link);
        return;
    }
    channel_close(link->channel);
    open_channel(link);
}

static void on_channel_ended(void *owner, const char *why)
{
    struct link *link = owner;

    if (link->state == LINK_CLOSING) {
        destroy(link);
    } else if (link->state == LINK_NEW) {
        link->handler->closed(link->owner, why);
    } else if (link->state == LINK_RECONNECTING) {
        resumable_detach(link->stream);
        error_set(&link->last_failure, "%s", why);
        timer_start(link->next_try, link->pause);
        link->pause = MIN(2 * link->pause, LONGEST_PAUSE_SECONDS);
    } else {
        error_set(&link->outage, "%s", why);
        begin_outage(link);
    }
}

static void on_resumed(void *owner)
{
    struct link *link = owner;

    if (link->state != LINK_RECONNECTING)
        return;
    channel_confirm(link->channel);
    event_del(link->deadline);
    event_del(link->next_try);
    link->state = LINK_UP;
    link->resumed_at = clock_seconds();
    link->handler->interrupted(link->owner, NULL);
}

/* Returns true if the login was stale and has been restarted. That is possible only in LINK_NEW. */
static bool restart_if_stale(struct link *link)
{
    if (link->state != LINK_NEW || !channel_retry_if_stale(link->channel))
        return false;
    wire_close(link->wire);
    resumable_close(link->stream);
    link->wire = NULL;
    link->stream = NULL;
    return true;
}

static void on_detached(void *owner, enum detachment cause)
{
    struct link *link = owner;
    struct error why;

    if (restart_if_stale(link))
        return;
    if (link->state == LINK_CLOSING) {
        destroy(link);
    } else if (cause == DETACHED_BY_END) {
        error_set(&why, "%s; a new login found the daemon gone", link->outage.text);
        report_closed(link, why);
    } else if (cause == DETACHED_BY_GARBAGE && link->state == LINK_NEW) {
        error_set(&why, "its muster cannot reconnect; drop --daemon-path, install this version "
                        "there, or give --reconnect 0");
        report_closed(link, why);
    } else {
        channel_explain_end(link->channel, NULL);
    }
}

static void on_frame(void *owner, const struct frame *frame)
{
    struct link *link = owner;

    if (restart_if_stale(link))
        return;
    if (link->state == LINK_NEW) {
        channel_confirm(link->channel);
        link->state = link->stream ? LINK_UP : LINK_NEW;
    }
    link->handler->frame(link->owner, frame);
}

static void on_wire_closed(void *owner, const char *why)
{
    struct link *link = owner;
    struct error whole;

    if (restart_if_stale(link))
        return;
    if (link->stream == NULL) {
        channel_explain_end(link->channel, why);
        return;
    }
    error_set(&whole, "cut off muster's daemon: %s", why ? why : "its stream ended");
    link->handler->closed(link->owner, whole.text);
}

static void open_wire(struct link *link, int fd)
{
    static const struct wire_handler handler = {on_frame, on_wire_closed};

    link->wire = wire_open(link->connector->base, fd, fd, &handler, link);
}

static int open_stream(struct link *link, struct error *err)
{
    static const struct resumable_handler handler = {on_resumed, on_detached};
    struct event_base *base = link->connector->base;
    int local;

    if (getrandom(&link->key, sizeof link->key, 0) < 0)
        return fail(err, "the kernel gave no random bytes for the link's key");
    link->key.milliseconds = htonl((uint32_t)(link->connector->settings->reconnect * 1000));
    link->stream = resumable_open(base, &local, &handler, link, err);
    if (link->stream == NULL)
        return -1;
    if (link->deadline == NULL) {
        link->next_try = timer_new(base, on_next_try, link);
        link->deadline = timer_new(base, on_deadline, link);
    }
    open_wire(link, local);
    return 0;
}

static void on_channel_ready(void *owner, int fd, struct bytes rest)
{
    struct link *link = owner;
    struct error err;

    if (!channel_wants_key(link->channel)) {
        open_wire(link, fd);
        wire_unread(link->wire, rest);
    } else if (link->stream == NULL && open_stream(link, &err) < 0) {
        close(fd);
        report_closed(link, err);
    } else {
        link->key.is_new = link->state == LINK_NEW;
        resumable_attach(link->stream, fd, fd, (struct bytes){(char *)&link->key, sizeof link->key},
                         rest);
    }
}

static void on_question(void *owner, const struct ask_message *question)
{
    struct link *link = owner;

    link->handler->asked(link->owner, question);
}

static void open_channel(struct link *link)
{
    static const struct channel_handler handler = {on_channel_ready, on_channel_ended, on_question};

    /* Every second try avoids a ControlMaster, whose connection may be dead, or the only way in. */
    link->channel = channel_open(link->connector, &link->target, link->tries++ % 2, &handler, link);
    link->target.may_ask = false; /* the user may have left by the time of a later login */
}

struct link *link_open(struct connector *connector, const struct link_target *target,
                       const struct link_handler *handler, void *owner)
{
    struct link *link = xmalloc(sizeof *link);

    *link = (struct link){
        .connector = connector,
        .handler = handler,
        .owner = owner,
        .target = {xstrdup(target->name), xstrdup(target->user), target->port, target->may_ask},
    };
    open_channel(link);
    return link;
}

void link_answer(struct link *link, const char *text)
{
    channel_answer(link->channel, text);
}

void link_send(struct link *link, const struct frame *frame)
{
    wire_send(link->wire, frame);
}

double link_last_heard(const struct link *link)
{
    if (link->wire == NULL || link->state > LINK_SILENT)
        return clock_seconds();
    return MAX(wire_last_heard(link->wire), link->resumed_at);
}

bool link_reconnect(struct link *link, const char *why)
{
    if (link->state == LINK_RECONNECTING && evtimer_pending(link->next_try, NULL))
        timer_start(link->next_try, 0);
    if (link->state != LINK_UP)
        return link->state != LINK_NEW;
    link->state = LINK_SILENT;
    error_set(&link->outage, "%s", why);
    timer_start(link->next_try, 0);
    return true;
}

const char *link_kind(const struct link *link)
{
    return channel_kind(link->channel);
}

const char *link_reason(const struct link *link)
{
    return channel_reason(link->channel);
}

const char *link_take_slurm_error(struct link *link)
{
    return channel_take_slurm_error(link->channel);
}

void link_close(struct link *link)
{
    if (link == NULL)
        return;
    wire_close(link->wire);
    if (link->stream == NULL || !resumable_end(link->stream)) {
        destroy(link);
        return;
    }
    link->state = LINK_CLOSING;
    link->connector->closing++;
    event_del(link->next_try);
    timer_start(link->deadline, CLOSING_SECONDS);
}
