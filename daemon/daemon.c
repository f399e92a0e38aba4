#include "daemon/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "daemon/device_search.h"
#include "daemon/host_facts.h"
#include "daemon/keeper_pool.h"
#include "daemon/network/dialer.h"
#include "daemon/network/interfaces.h"
#include "daemon/network/probe_listener.h"
#include "daemon/reconnection.h"
#include "daemon/taken_cpus.h"
#include "keeper/os/signals.h"
#include "transport/bootstrap/image_lock.h"
#include "util/alloc.h"
#include "util/os/clock.h"
#include "util/os/events.h"
#include "util/os/machine.h"
#include "util/status.h"

struct daemon {
    struct event_base *base;
    struct local_host host;
    struct wire *channel; /* NULL once it has ended */
    int channel_in;
    struct reconnection *reconnection; /* NULL without --reconnect */
    struct link_key key;
    struct keeper_pool *pool;
    struct taken_cpus *taken_cpus;
    struct interfaces *interfaces;
    struct probe_listeners listeners;
    struct dialers dialers;
    struct device_search *device_search; /* of the last MSG_DEVICES */
    int image_lock;                      /* or -1 */
    bool had_run;
    double silence_limit; /* seconds, while `silence` is pending */
    struct configure_message timing;
    struct event *heartbeat, *silence;
    int status;
};

static void shut_down(struct daemon *daemon, const char *why)
{
    if (daemon->channel == NULL)
        return;
    if (why) {
        complain("%s", why);
        daemon->status = STATUS_FAILED;
    }
    keeper_pool_close(daemon->pool);
    wire_close(daemon->channel);
    daemon->channel = NULL;
    reconnection_free(daemon->reconnection);
    event_del(daemon->heartbeat);
    event_del(daemon->silence);
    taken_cpus_free(daemon->taken_cpus);
    interfaces_free(daemon->interfaces);
    probe_listeners_clear(&daemon->listeners);
    dialers_clear(&daemon->dialers);
    device_search_free(daemon->device_search);
}

static void on_heartbeat(int fd, short what, void *owner)
{
    struct daemon *daemon = owner;

    (void)fd, (void)what;
    wire_send_message(daemon->channel, 0, &(struct message){.type = MSG_HEARTBEAT});
    timer_start(daemon->heartbeat, daemon->timing.heartbeat_ms / 1e3);
}

static void on_silence(int fd, short what, void *owner)
{
    struct daemon *daemon = owner;
    double limit = daemon->silence_limit;
    double left = wire_last_heard(daemon->channel) + limit - clock_seconds();
    struct pollfd channel = {.fd = daemon->channel_in, .events = POLLIN};

    (void)fd, (void)what;
    if (left > 0)
        timer_start(daemon->silence, left);
    else if (poll(&channel, 1, 0) != 0) /* input is waiting: this process was stopped */
        timer_start(daemon->silence, limit);
    else
        shut_down(daemon, "the daemon heard nothing from muster within the link timeout");
}

static void configure(struct daemon *daemon, const struct configure_message *timing)
{
    daemon->timing = *timing;
    daemon->silence_limit = timing->link_timeout_ms / 1e3 + reconnection_seconds(&daemon->key);
    if (daemon->reconnection)
        reconnection_confirm(daemon->reconnection);
    event_del(daemon->heartbeat);
    event_del(daemon->silence);
    if (timing->heartbeat_ms)
        timer_start(daemon->heartbeat, timing->heartbeat_ms / 1e3);
    if (timing->link_timeout_ms)
        timer_start(daemon->silence, timing->link_timeout_ms / 1e3);
}

static void handle_message(struct daemon *daemon, const struct message *message)
{
    CLEANUP_FREE char *text =
        message->type == MSG_TOPOLOGY ? topology_encode(daemon->host.topology) : NULL;
    struct message reply = {message->type, message->id, .is_reply = true, .text = {text}};

    if (message->type == MSG_CONFIGURE)
        configure(daemon, &message->configure);
    if (message->type == MSG_DEVICES) {
        device_search_free(daemon->device_search);
        daemon->device_search =
            device_search_start(daemon->base, daemon->host.topology, message->id, daemon->channel);
    }
    if (message->type == MSG_LISTEN)
        probe_listeners_take(&daemon->listeners, daemon->base, daemon->channel, message);
    if (message->type == MSG_DIAL)
        dialers_start(&daemon->dialers, daemon->base, daemon->channel, message);
    if (message->type == MSG_HEARTBEAT && !daemon->had_run)
        taken_cpus_unlock(daemon->taken_cpus);
    if (message->type == MSG_PURGE) {
        image_lock_release(daemon->image_lock);
        daemon->image_lock = -1;
        reply = message_reply(MSG_PURGE, message->id);
    }
    if (text || message->type == MSG_PURGE || (message->type == MSG_CONFIGURE && message->id))
        wire_send_message(daemon->channel, 0, &reply);
}

static void on_channel_frame(void *owner, const struct frame *frame)
{
    struct daemon *daemon = owner;
    struct message message;
    struct error err;

    if (keeper_pool_forward(daemon->pool, frame) || frame->kind != FRAME_MESSAGE)
        return;
    if (message_from_frame(frame, &message, &err) < 0) {
        shut_down(daemon, err.text);
        return;
    }
    daemon->had_run |= message.type == MSG_RUN;
    if (frame->run == 0)
        handle_message(daemon, &message);
    else if (message.type == MSG_RUN)
        keeper_pool_begin_run(daemon->pool, frame, &message.run);
    message_release(&message);
}

static void on_channel_closed(void *owner, const char *why)
{
    (void)why; /* there is no HNP left to tell */
    shut_down(owner, NULL);
}

static void on_signal(int fd, short what, void *owner)
{
    struct daemon *daemon = owner;
    int number = signals_next(fd);

    (void)what;
    if (number == SIGCHLD)
        keeper_pool_reap(daemon->pool);
    else if (number)
        shut_down(daemon, number == SIGHUP ? "the daemon got SIGHUP" : "the daemon got SIGTERM");
}

/* For --reconnect: replaces `in` and `out` by a resumable socket. If the key is that of an earlier
 * login, passes the channel to that login's daemon instead, and sets `in` to -1. */
static int use_key(struct daemon *daemon, int *in, int *out, struct error *err)
{
    unsetenv(LINK_KEY_VARIABLE);
    if (reconnection_read_key(*in, daemon->silence_limit, &daemon->key, err) < 0)
        return -1;
    if (!daemon->key.is_new) {
        reconnection_hand_over(&daemon->key, *in, *out, daemon->silence_limit);
        *in = -1;
        return 0;
    }
    daemon->reconnection = reconnection_open(daemon->base, &daemon->key, *in, *out, in, err);
    *out = *in;
    return daemon->reconnection ? 0 : -1;
}

/* Moves the channel off stdin and stdout, where a library's stray print would corrupt it. */
static int open_channel(struct daemon *daemon, struct error *err)
{
    static const struct wire_handler handler = {on_channel_frame, on_channel_closed};
    int null = open("/dev/null", O_RDWR); /* and stands in for a closed stderr */
    int in = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    int out = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);

    if (null < 0 || in < 0 || out < 0)
        return fail(err, "the daemon cannot use its channel: %s", strerror(errno));
    dprintf(out, "%s", DAEMON_MARKER); /* if the HNP has gone, the wire will tell */
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    if (null > STDERR_FILENO)
        close(null);
    if (getenv(LINK_KEY_VARIABLE) && use_key(daemon, &in, &out, err) < 0)
        return -1;
    daemon->channel_in = in;
    if (in >= 0)
        daemon->channel = wire_open(daemon->base, in, out, &handler, daemon);
    return 0;
}

static void serve(struct daemon *daemon)
{
    struct event *signals = signals_watch(daemon->base, on_signal, daemon);
    CLEANUP_FREE char *link_socket =
        daemon->reconnection ? reconnection_address(&daemon->key) : NULL;

    daemon->heartbeat = timer_new(daemon->base, on_heartbeat, daemon);
    daemon->silence = timer_new(daemon->base, on_silence, daemon);
    if (daemon->silence_limit > 0)
        timer_start(daemon->silence, daemon->silence_limit);
    daemon->interfaces = interfaces_create(daemon->base, daemon->channel, machine_identify_stack());
    daemon->taken_cpus = taken_cpus_create(daemon->base, daemon->channel, daemon->host.topology);
    host_facts_send_hello(&daemon->host, daemon->taken_cpus, &daemon->interfaces->network,
                          link_socket, daemon->channel);
    wire_flush(daemon->channel, 0); /* the first keeper is forked while the greeting travels */
    daemon->pool =
        keeper_pool_create(daemon->base, &daemon->host, daemon->channel, daemon->taken_cpus);
    daemon->image_lock = image_lock_take();
    event_base_dispatch(daemon->base);
    keeper_pool_free(daemon->pool);
    event_free(daemon->heartbeat);
    event_free(daemon->silence);
    watch_close(signals);
}

int daemon_main(const char *wait_seconds)
{
    struct daemon daemon = {.base = must_have(event_base_new())};
    struct error err;

    daemon.silence_limit = wait_seconds ? strtod(wait_seconds, NULL) : 0;
    signals_take_over();
    prctl(PR_SET_NAME, "muster"); /* not "exe", nor the name of a cached copy */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    if (host_facts_discover(&daemon.host, &err) == 0 && open_channel(&daemon, &err) == 0) {
        if (daemon.channel)
            serve(&daemon);
    } else {
        complain("%s", err.text);
        daemon.status = STATUS_FAILED;
    }
    topology_free(daemon.host.topology);
    free(daemon.host.command);
    event_base_free(daemon.base);
    return daemon.status;
}
