#include "client/input.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/os/worker.h"

enum {
    MOST_AT_ONCE = 128 << 10,
    BACKGROUND_PAUSE_MS = 100
};

struct client_input {
    input_handler *handler;
    void *owner;
    struct worker *worker;
    long long allowed;
    bool is_terminal, ended, paused;
    struct read_task *reading; /* while the worker is busy */
};

struct read_task {
    size_t size; /* first the capacity, then what was read */
    bool is_terminal;
    atomic_bool paused;
    int error;
    char bytes[];
};

/* A read that is already waiting would take the user's password, and send it to a rank. */
static ssize_t read_unless_paused(struct read_task *reading)
{
    struct pollfd terminal = {.fd = STDIN_FILENO, .events = POLLIN};

    /* The second look comes after any pause has ended, and so after the answer was taken. */
    while (reading->is_terminal && poll(&terminal, 1, -1) &&
           (reading->paused || poll(&terminal, 1, 0) == 0))
        poll(NULL, 0, BACKGROUND_PAUSE_MS);
    return read(STDIN_FILENO, reading->bytes, reading->size);
}

static void read_some(void *task)
{
    struct read_task *reading = task;
    ssize_t size;

    while ((size = read_unless_paused(reading)) < 0) {
        int error = errno;

        /* The worker blocks SIGTTIN, so a background job's read fails with EIO. No signal tells a
         * running job that it is in the foreground again: it has to keep trying. */
        if (error == EIO && tcgetpgrp(STDIN_FILENO) > 0) {
            poll(NULL, 0, BACKGROUND_PAUSE_MS);
        } else if (error != EAGAIN && error != EINTR) {
            /* A terminal that hung up, a directory or nohup's write-only stdin is just empty. */
            reading->error = error == EBADF || error == EISDIR || reading->is_terminal ? 0 : error;
            break;
        }
        poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, -1);
    }
    reading->size = size < 0 ? 0 : (size_t)size;
}

static void read_more(struct client_input *input)
{
    if (input->ended || input->allowed == 0 || worker_is_busy(input->worker))
        return;
    size_t size = (size_t)MIN(input->allowed, MOST_AT_ONCE);
    struct read_task *reading = xmalloc(sizeof *reading + size);

    *reading = (struct read_task){
        .size = size, .is_terminal = input->is_terminal, .paused = input->paused};
    input->reading = reading;
    worker_submit(input->worker, reading);
}

static void on_read(void *owner, void *task)
{
    struct client_input *input = owner;
    struct read_task *reading = task;

    input->allowed -= (long long)reading->size;
    input->ended = reading->size == 0;
    read_more(input);
    input->handler(input->owner, (struct bytes){reading->bytes, reading->size}, reading->error);
    free(reading);
}

struct client_input *input_new(struct event_base *base, input_handler *handler, void *owner)
{
    static const struct worker_calls calls = {read_some, on_read, free};
    struct client_input *input = xmalloc(sizeof *input);

    *input = (struct client_input){.handler = handler, .owner = owner};
    input->is_terminal = isatty(STDIN_FILENO);
    input->worker = worker_new(base, &calls, input);
    return input;
}

void input_allow(struct client_input *input, int bytes)
{
    input->allowed += bytes;
    read_more(input);
}

void input_pause(struct client_input *input, bool paused)
{
    if (input == NULL)
        return;
    input->paused = paused;
    if (worker_is_busy(input->worker))
        input->reading->paused = paused;
}

void input_free(struct client_input *input)
{
    if (input)
        worker_free(input->worker);
    free(input);
}
