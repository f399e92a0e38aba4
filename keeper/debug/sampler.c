#include "keeper/debug/sampler.h"

#include <errno.h>
#include <event2/buffer.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "keeper/debug/unwinder.h"
#include "util/alloc.h"
#include "util/limits.h"
#include "util/os/events.h"

static const double SECONDS_TO_STOP = 2;

/* How long ranks stay stopped after unwinding, since spinning ranks would slow the symbol
 * lookup. */
static const double SECONDS_TO_STAY = 1;

struct stacks_request {
    TAILQ_ENTRY(stacks_request) siblings;
    struct message message; /* owns its data */
};

struct sampler {
    struct local_run *run;
    TAILQ_HEAD(, stacks_request) requests; /* the first is being served */
    struct sample sample;
    struct event *stop_deadline, *release, *deadline;
    pid_t unwinder;       /* until it is reaped */
    struct event *output; /* of the unwinder; NULL before it starts */
    struct evbuffer *answer;
};

static void begin(struct sampler *sampler)
{
    sample_begin(&sampler->sample, sampler->run);
    timer_start(sampler->stop_deadline, sampler->sample.stopping ? SECONDS_TO_STOP : 0);
}

static void drop_request(struct sampler *sampler)
{
    CLEANUP_FREE struct stacks_request *request = TAILQ_FIRST(&sampler->requests);

    sample_clear(&sampler->sample);
    if (sampler->unwinder > 0)
        kill(sampler->unwinder, SIGKILL);
    sampler->unwinder = 0;
    watch_close(sampler->output);
    sampler->output = NULL;
    event_del(sampler->release);
    event_del(sampler->deadline);
    evbuffer_drain(sampler->answer, evbuffer_get_length(sampler->answer));
    TAILQ_REMOVE(&sampler->requests, request, siblings);
    free((char *)request->message.data.start);
    message_release(&request->message);
}

/* `why` is NULL if the answer has been sent. */
static void finish(struct sampler *sampler, const char *why)
{
    if (why)
        uplink_answer(sampler->run->uplink, MSG_STACKS, TAILQ_FIRST(&sampler->requests)->message.id,
                      REPLY_FAILED, why);
    drop_request(sampler);
    if (!TAILQ_EMPTY(&sampler->requests))
        begin(sampler);
}

static void pass_answer(struct sampler *sampler)
{
    struct bytes head = {(char *)evbuffer_pullup(sampler->answer, -1),
                         evbuffer_get_length(sampler->answer)};
    struct message reply;
    struct error err;

    if (head.size > LIMIT_FRAME_BYTES) {
        finish(sampler, "the stacks are too large to send");
    } else if (head.size == 0 ||
               message_from_frame(&(struct frame){.kind = FRAME_MESSAGE, .head = head}, &reply,
                                  &err) < 0) {
        finish(sampler, "the unwinder crashed");
    } else {
        uplink_send(sampler->run->uplink, &reply);
        message_release(&reply);
        finish(sampler, NULL);
    }
}

static void on_output(int fd, short what, void *owner)
{
    struct sampler *sampler = owner;

    (void)what;
    if (evbuffer_get_length(sampler->answer) == 0)
        timer_start(sampler->release, SECONDS_TO_STAY);
    if (evbuffer_read(sampler->answer, fd, -1) <= 0)
        pass_answer(sampler);
}

static void on_stopped(int fd, short what, void *owner)
{
    struct sampler *sampler = owner;
    int ends[2];

    (void)fd, (void)what;
    sample_give_up_waiting(&sampler->sample);
    if (pipe2(ends, O_CLOEXEC) < 0) {
        finish(sampler, strerror(errno));
        return;
    }
    sampler->output = watch_readable(sampler->run->base, ends[0], on_output, sampler);
    sampler->unwinder = fork();
    if (sampler->unwinder == 0)
        unwinder_main(&sampler->sample, &TAILQ_FIRST(&sampler->requests)->message,
                      sampler->run->tool_path ? sampler->run->tool_path
                                              : env_get(&sampler->run->env, "PATH"),
                      ends[1]);
    close(ends[1]);
    timer_start(sampler->deadline, UNWINDER_SECONDS);
    if (sampler->unwinder < 0)
        finish(sampler, "no process could be started to unwind it");
}

static void on_release(int fd, short what, void *owner)
{
    (void)fd, (void)what;
    sample_clear(&((struct sampler *)owner)->sample);
}

static void on_deadline(int fd, short what, void *sampler)
{
    (void)fd, (void)what;
    finish(sampler, "unwinding took too long; a file server may be down");
}

struct sampler *sampler_create(struct local_run *run)
{
    struct sampler *sampler = xmalloc(sizeof *sampler);

    *sampler = (struct sampler){
        .run = run,
        .stop_deadline = timer_new(run->base, on_stopped, sampler),
        .release = timer_new(run->base, on_release, sampler),
        .deadline = timer_new(run->base, on_deadline, sampler),
        .answer = must_have(evbuffer_new()),
    };
    TAILQ_INIT(&sampler->requests);
    return sampler;
}

void sampler_take_request(struct sampler *sampler, const struct message *request)
{
    struct stacks_request *copy = xcalloc(1, sizeof *copy);

    message_copy(request, &copy->message);
    copy->message.data =
        (struct bytes){xmemdup(request->data.start, request->data.size), request->data.size};
    TAILQ_INSERT_TAIL(&sampler->requests, copy, siblings);
    if (TAILQ_FIRST(&sampler->requests) == copy)
        begin(sampler);
}

bool sampler_take_status(struct sampler *sampler, pid_t pid, int status)
{
    bool was_waiting = sampler->sample.stopping > 0;
    bool is_stop = sample_take_status(&sampler->sample, pid, status);

    if (pid == sampler->unwinder)
        sampler->unwinder = 0;
    if (was_waiting && sampler->sample.stopping == 0)
        timer_start(sampler->stop_deadline, 0);
    return is_stop;
}

void sampler_free(struct sampler *sampler)
{
    if (sampler == NULL)
        return;
    while (!TAILQ_EMPTY(&sampler->requests))
        drop_request(sampler);
    sample_forget(&sampler->sample);
    event_free(sampler->stop_deadline);
    event_free(sampler->release);
    event_free(sampler->deadline);
    evbuffer_free(sampler->answer);
    free(sampler);
}
