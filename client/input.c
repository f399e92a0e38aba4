#include "client/input.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/limits.h"
#include "util/os/worker.h"

enum {
    MOST_AT_ONCE = 128 << 10,
    BACKGROUND_PAUSE_MS = 100
};

/* Holds stdin from offset `first` to `end`. The current attempt has been sent all before `sent`. */
struct kept_input {
    char *bytes;
    size_t capacity;
    long long first, sent, end;
    off_t file_start; /* -1 unless stdin is a file, which can be read again */
    struct stat file;
};

struct client_input {
    struct stream *stream;
    input_failure_handler *failed;
    void *owner;
    struct worker *worker;
    bool is_terminal, ended, paused;
    bool is_null;              /* stdin is /dev/null, which is not worth a thread */
    struct read_task *reading; /* while the worker is busy */
    struct kept_input *kept;   /* NULL unless the run may restart */
};

struct read_task {
    size_t size;  /* first the capacity, then what was read */
    off_t offset; /* where to read, or -1 */
    bool is_terminal;
    atomic_bool paused;
    int error;
    char bytes[];
};

/* Polls a terminal before reading, since a blocked read() would take a password typed at a prompt
 * and send it to a rank. */
static ssize_t read_unless_paused(struct read_task *reading)
{
    struct pollfd terminal = {.fd = STDIN_FILENO, .events = POLLIN};

    /* The second poll follows the check of `paused`, so it sees no input that a prompt has read. */
    while (reading->is_terminal && poll(&terminal, 1, -1) &&
           (reading->paused || poll(&terminal, 1, 0) == 0))
        poll(NULL, 0, BACKGROUND_PAUSE_MS);
    if (reading->offset >= 0)
        lseek(STDIN_FILENO, reading->offset, SEEK_SET);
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

static off_t next_offset(const struct kept_input *kept)
{
    return kept && kept->file_start >= 0 ? kept->file_start + kept->end : -1;
}

static void on_read(void *owner, void *task);

static void read_more(struct client_input *input)
{
    if (input->ended || stream_room(input->stream) == 0 || worker_is_busy(input->worker))
        return;
    size_t size = (size_t)MIN(stream_room(input->stream), MOST_AT_ONCE);
    struct read_task *reading = xmalloc(sizeof *reading + size);

    *reading = (struct read_task){.size = size,
                                  .offset = next_offset(input->kept),
                                  .is_terminal = input->is_terminal,
                                  .paused = input->paused};
    input->reading = reading;
    if (input->is_null) {
        reading->size = 0;
        on_read(input, reading);
    } else {
        worker_submit(input->worker, reading);
    }
}

static void send_kept(struct client_input *input)
{
    struct kept_input *kept = input->kept;

    while (stream_room(input->stream) && kept->sent < kept->end) {
        struct bytes piece = {
            kept->bytes + (kept->sent - kept->first),
            (size_t)MIN(MIN(stream_room(input->stream), kept->end - kept->sent), MOST_AT_ONCE)};

        kept->sent += (long long)piece.size;
        stream_write(input->stream, piece);
    }
    if (kept->sent == kept->end && kept->end > LIMIT_KEPT_INPUT) {
        if (kept->first == 0 && kept->file_start < 0 && stream_is_open(input->stream))
            peer_send(input->stream->peer, &(struct message){.type = MSG_NO_REWIND});
        kept->first = kept->end;
    }
    if (stream_room(input->stream) && input->ended)
        stream_end(input->stream);
    read_more(input);
}

static void keep(struct client_input *input, const struct read_task *reading)
{
    struct kept_input *kept = input->kept;
    size_t size = (size_t)(kept->end - kept->first);

    if (reading->offset != next_offset(kept)) /* a rewind came in between */
        return;
    if (size + reading->size >= kept->capacity) {
        kept->capacity = 2 * size + reading->size + 1;
        kept->bytes = xreallocarray(kept->bytes, kept->capacity, 1);
    }
    memcpy(kept->bytes + size, reading->bytes, reading->size);
    kept->end += (long long)reading->size;
    input->ended = reading->size == 0;
}

static void on_read(void *owner, void *task)
{
    struct client_input *input = owner;
    CLEANUP_FREE struct read_task *reading = task;

    if (reading->error) {
        input->ended = true;
        input->failed(input->owner, reading->error);
    } else if (input->kept) {
        keep(input, reading);
        send_kept(input);
    } else if (reading->size) {
        stream_write(input->stream, (struct bytes){reading->bytes, reading->size});
        read_more(input);
    } else {
        stream_end(input->stream);
    }
}

static struct kept_input *begin_keeping(void)
{
    struct kept_input *kept = xcalloc(1, sizeof *kept);
    bool is_file = fstat(STDIN_FILENO, &kept->file) == 0 && S_ISREG(kept->file.st_mode);

    kept->file_start = is_file ? lseek(STDIN_FILENO, 0, SEEK_CUR) : -1;
    return kept;
}

static bool is_null_device(int fd)
{
    struct stat status;

    return fstat(fd, &status) == 0 && S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3);
}

struct client_input *input_new(struct event_base *base, struct stream *stream, bool keeps,
                               input_failure_handler *failed, void *owner)
{
    static const struct worker_calls calls = {read_some, on_read, free};
    struct client_input *input = xmalloc(sizeof *input);

    *input = (struct client_input){.stream = stream, .failed = failed, .owner = owner};
    input->is_terminal = isatty(STDIN_FILENO);
    input->is_null = is_null_device(STDIN_FILENO);
    input->kept = keeps ? begin_keeping() : NULL;
    input->worker = worker_new(base, &calls, input);
    return input;
}

void input_take_credit(struct client_input *input)
{
    (input->kept ? send_kept : read_more)(input);
}

static bool is_unchanged(const struct stat *before)
{
    struct stat now;

    return fstat(STDIN_FILENO, &now) == 0 && now.st_size == before->st_size &&
           now.st_mtime == before->st_mtime && now.st_mtim.tv_nsec == before->st_mtim.tv_nsec;
}

int input_rewind(struct client_input *input, struct error *err)
{
    struct kept_input *kept = input->kept;

    if (kept->first && kept->file_start < 0)
        return fail(err,
                    "it was given more than %d MiB on stdin, and no more is kept of a pipe; "
                    "redirect stdin from a file",
                    LIMIT_KEPT_INPUT >> 20);
    if (kept->first && !is_unchanged(&kept->file))
        return fail(err,
                    "the file on its stdin has changed, and was too large to keep (over %d MiB)",
                    LIMIT_KEPT_INPUT >> 20);
    if (kept->first) {
        kept->first = kept->end = 0;
        input->ended = false;
    }
    kept->sent = 0;
    return 0;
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
    if (input == NULL)
        return;
    worker_free(input->worker);
    if (input->kept)
        free(input->kept->bytes);
    free(input->kept);
    free(input);
}
