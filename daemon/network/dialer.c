#include "daemon/network/dialer.h"

#include <errno.h>
#include <limits.h>
#include <linux/tcp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/network/subnet.h"
#include "util/os/events.h"

static const double HASTY_SECONDS = 0.01;

/* The kernel answers a SYN, but the reply must wait for a daemon that may be busy. */
static const double REPLY_SECONDS = 5, SPARE_REPLY_SECONDS = 0.5;

struct dial {
    struct dialer *dialer;
    struct event *event; /* NULL once the outcome is known */
    bool is_connected;
    int merit;
    struct subnet_text source;
    struct dial_outcome *outcome;
};

struct dialer {
    LIST_ENTRY(dialer) siblings;
    struct wire *channel;
    struct message reply;
    char *secret;
    struct dial *dials;
    int count, pending;
    int open_merit; /* of the best open target; -1 for none */
    bool is_hasty, is_cut_short, has_waited;
    struct event *timer;
};

static void free_dialer(struct dialer *self)
{
    LIST_REMOVE(self, siblings);
    for (int i = 0; i < self->count; i++)
        watch_close(self->dials[i].event);
    event_free(self->timer);
    free(self->reply.dialled.outcomes);
    free(self->dials);
    free(self->secret);
    free(self);
}

static void finish(struct dial *dial, enum dial_result result)
{
    dial->outcome->result = result;
    watch_close(dial->event);
    dial->event = NULL;
    dial->dialer->pending--;
}

static bool may_cut_short(const struct dialer *self)
{
    for (int i = 0; i < self->count; i++)
        if (self->dials[i].event && self->dials[i].merit > self->open_merit)
            return false;
    return self->is_hasty && !self->is_cut_short && !self->has_waited;
}

/* May free the dialer. */
static void go_on(struct dialer *self)
{
    if (self->pending == 0) {
        wire_send_message(self->channel, 0, &self->reply);
        free_dialer(self);
    } else if (may_cut_short(self)) {
        self->is_cut_short = true;
        timer_start(self->timer, HASTY_SECONDS);
    }
}

static void on_timer(int fd, short what, void *owner)
{
    struct dialer *self = owner;

    (void)fd, (void)what;
    for (struct dial *dial = self->dials; dial < self->dials + self->count; dial++)
        if (dial->event && dial->is_connected == self->has_waited)
            finish(dial, self->is_cut_short ? DIAL_UNTRIED
                         : self->has_waited ? DIAL_STRANGER
                                            : DIAL_SILENT);
    self->has_waited = true;
    timer_start(self->timer, self->open_merit < 0 ? REPLY_SECONDS : SPARE_REPLY_SECONDS);
    go_on(self);
}

static enum dial_result judge_reply(const struct dial *dial, const char *reply)
{
    struct subnet seen;

    if (strcmp(reply, dial->source.text) == 0)
        return DIAL_OPEN;
    return subnet_parse(reply, &seen) ? DIAL_TRANSLATED : DIAL_STRANGER;
}

static void on_reply(int fd, short what, void *owner)
{
    struct dial *dial = owner;
    struct dialer *self = dial->dialer;
    struct subnet_text reply = {""};
    struct tcp_info info = {0};

    (void)what;
    if (read(fd, reply.text, sizeof reply.text - 1) < 0 && errno == EAGAIN)
        return;
    /* The least of two round trips: the first may include ARP, and the second a busy daemon. */
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    dial->outcome->microseconds = info.tcpi_min_rtt < INT_MAX ? (int)info.tcpi_min_rtt : 0;
    finish(dial, judge_reply(dial, reply.text));
    if (dial->outcome->result == DIAL_OPEN && dial->merit > self->open_merit)
        self->open_merit = dial->merit;
    go_on(self);
}

static enum dial_result judge_error(int error)
{
    if (error == ECONNREFUSED || error == ECONNRESET || error == EPERM || error == EACCES)
        return DIAL_REFUSED;
    return error == ETIMEDOUT ? DIAL_SILENT : DIAL_NO_ROUTE;
}

static void send_secret(struct dial *dial, int fd)
{
    struct event_base *base = event_get_base(dial->event);
    struct sockaddr_storage own = {0};

    getsockname(fd, (struct sockaddr *)&own, &(socklen_t){sizeof own});
    struct subnet source = subnet_from_socket(&own);

    dial->source = subnet_address(&source);
    dial->outcome->source = dial->source.text;
    dial->is_connected = true;
    send(fd, dial->dialer->secret, strlen(dial->dialer->secret), MSG_NOSIGNAL);
    event_free(dial->event);
    dial->event = watch_readable(base, fd, on_reply, dial);
}

static void on_connected(int fd, short what, void *owner)
{
    struct dial *dial = owner;
    int error = 0;

    (void)what;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (error == 0) {
        send_secret(dial, fd);
        return;
    }
    finish(dial, judge_error(error));
    go_on(dial->dialer);
}

static void begin(struct dial *dial, struct event_base *base, const char *target, int port)
{
    struct sockaddr_storage address;
    struct subnet subnet;
    int fd = subnet_parse(target, &subnet)
                 ? socket(subnet.family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)
                 : -1;

    if (fd < 0)
        return;
    socklen_t size = subnet_to_socket(&subnet, port, &address);

    socket_reset_on_close(fd); /* so that a rank can have the listener's port at once */
    dial->event = watch_writable(base, fd, on_connected, dial);
    dial->dialer->pending++;
    if (connect(fd, (struct sockaddr *)&address, size) == 0 || errno == EINPROGRESS)
        event_add(dial->event, NULL);
    else
        finish(dial, judge_error(errno));
}

void dialers_start(struct dialers *all, struct event_base *base, struct wire *channel,
                   const struct message *request)
{
    const struct dial_message *asked = &request->dial;
    struct dialer *self = xmalloc(sizeof *self);
    struct dial_outcome *outcomes = xcalloc((size_t)asked->target_count, sizeof *outcomes);

    *self = (struct dialer){
        .channel = channel,
        .reply = message_reply(MSG_DIAL, request->id),
        .secret = xstrdup(asked->listener.secret),
        .dials = xcalloc((size_t)asked->target_count, sizeof *self->dials),
        .count = asked->target_count,
        .open_merit = -1,
        .is_hasty = asked->is_hasty,
        .timer = timer_new(base, on_timer, self),
    };
    self->reply.dialled = (struct dial_reply){outcomes, self->count};
    LIST_INSERT_HEAD(all, self, siblings);
    for (int i = 0; i < self->count; i++) {
        self->dials[i] =
            (struct dial){self, .merit = asked->targets[i].merit, .outcome = &outcomes[i]};
        begin(&self->dials[i], base, asked->targets[i].address, asked->listener.port);
    }
    timer_start(self->timer, asked->wait_ms / 1e3);
    go_on(self);
}

void dialers_clear(struct dialers *all)
{
    for (struct dialer *self = LIST_FIRST(all), *next; self; self = next) {
        next = LIST_NEXT(self, siblings);
        free_dialer(self);
    }
}
