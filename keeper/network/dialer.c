#include "keeper/network/dialer.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>

#include "util/alloc.h"
#include "util/os/events.h"

struct dial {
    struct dialer *dialer;
    struct event *answer; /* NULL once the result is known */
    int *result;
};

struct dialer {
    struct uplink *uplink;
    int id, pending;
    struct dial *dials;
    struct ints results;
    struct event *timer;
};

/* With TCP_DEFER_ACCEPT, Linux delays the handshake's last ACK for 200 ms, and with a zero
 * SO_LINGER close() sends a reset instead. A socket filter that drops the SYN-ACK would be surer,
 * but newer kernels allow that only to root. */
static int open_socket(void)
{
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0)
        return -1;
    setsockopt(fd, IPPROTO_IP, IP_RECVERR, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){1}, sizeof(int));
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){true, 0}, sizeof(struct linger));
    return fd;
}

/* A reset and a firewall's "port unreachable" give one errno, but only the second is queued. */
static enum dial_result classify_result(int fd, int error)
{
    if (error == 0)
        return DIAL_ACCEPTED;
    if (error == ECONNREFUSED)
        return recv(fd, NULL, 0, MSG_ERRQUEUE) < 0 ? DIAL_CLOSED : DIAL_REJECTED;
    if (error == ENETUNREACH || error == EHOSTUNREACH)
        return DIAL_NO_ROUTE;
    if (error == ETIMEDOUT)
        return DIAL_SILENT;
    return error == EPERM || error == EACCES ? DIAL_REJECTED : DIAL_UNTRIED;
}

static void finish_dial(struct dial *dial, enum dial_result result)
{
    *dial->result = result;
    watch_close(dial->answer);
    dial->answer = NULL;
    dial->dialer->pending--;
}

static void on_answer(int fd, short what, void *owner)
{
    struct dial *dial = owner;
    int error = 0;

    (void)what;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    finish_dial(dial, classify_result(fd, error));
    if (dial->dialer->pending == 0)
        timer_start(dial->dialer->timer, 0);
}

static void on_timer(int fd, short what, void *owner)
{
    struct dialer *self = owner;

    (void)fd, (void)what;
    for (struct dial *dial = self->dials; dial < self->dials + self->results.count; dial++)
        if (dial->answer)
            finish_dial(dial, DIAL_SILENT);
    uplink_send(self->uplink, &(struct message){MSG_DIAL, self->id, .is_reply = true,
                                                .dialled = {self->results}});
}

static void start_dial(struct event_base *base, struct dial *dial, const struct endpoint *target)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons((uint16_t)target->port)};
    int fd = inet_pton(AF_INET, target->address, &address.sin_addr) == 1 ? open_socket() : -1;

    if (fd < 0)
        return;
    int error = connect(fd, (struct sockaddr *)&address, sizeof address) < 0 ? errno : 0;

    dial->answer = watch_writable(base, fd, on_answer, dial);
    dial->dialer->pending++;
    if (error == EINPROGRESS)
        event_add(dial->answer, NULL);
    else
        finish_dial(dial, classify_result(fd, error));
}

struct dialer *dialer_start(struct event_base *base, struct uplink *uplink,
                            const struct message *request)
{
    int count = request->dial.target_count;
    struct dialer *self = xmalloc(sizeof *self);

    *self = (struct dialer){
        .uplink = uplink,
        .id = request->id,
        .dials = xcalloc((size_t)count, sizeof *self->dials),
        .results = {xcalloc((size_t)count, sizeof(int)), count},
        .timer = timer_new(base, on_timer, self),
    };
    for (int i = 0; i < count; i++) {
        self->dials[i] = (struct dial){self, NULL, &self->results.items[i]};
        start_dial(base, &self->dials[i], &request->dial.targets[i]);
    }
    timer_start(self->timer, self->pending ? request->dial.wait_ms / 1e3 : 0);
    return self;
}

void dialer_free(struct dialer *self)
{
    if (self == NULL)
        return;
    for (int i = 0; i < self->results.count; i++)
        watch_close(self->dials[i].answer);
    event_free(self->timer);
    free(self->results.items);
    free(self->dials);
    free(self);
}
