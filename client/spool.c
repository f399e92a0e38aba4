#include "client/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/file.h"
#include "util/os/clock.h"
#include "util/os/worker.h"

struct write_piece {
    int fd; /* -1 for a file */
    char *path;
    enum spool_file_mode mode;
    struct evbuffer *bytes;
    int error;
};

struct write_batch {
    struct write_piece *pieces;
    int count;
    struct evbuffer *receipts; /* NULL unless they are kept */
    bool has_receipts;         /* and no earlier write has failed */
    struct record_files record;
};

struct spool_credit {
    int bytes[FRAME_STDERR + 1];
};

/* One batch fills while the worker writes another. */
struct spool {
    struct stream *stdio;
    spool_failure_handler *failed;
    void *owner;
    struct worker *worker; /* NULL once abandoned */
    struct event *flush;
    struct write_batch *filling; /* or NULL */
    struct spool_credit filling_credit, writing_credit;
    double writing_since;
    bool keeps_receipts;
    struct record_files record;
};

static void batch_free(void *task)
{
    struct write_batch *batch = task;

    if (batch == NULL)
        return;
    for (int i = 0; i < batch->count; i++) {
        free(batch->pieces[i].path);
        evbuffer_free(batch->pieces[i].bytes);
    }
    if (batch->receipts)
        evbuffer_free(batch->receipts);
    free(batch->pieces);
    free(batch);
}

/* These return 0 or an errno. */
static int write_to_fd(int fd, struct evbuffer *bytes)
{
    while (evbuffer_get_length(bytes) > 0) {
        if (evbuffer_write(bytes, fd) >= 0 || errno == EINTR)
            continue;
        if (errno != EAGAIN) /* another program may have made the descriptor non-blocking */
            return errno;
        poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
    }
    return 0;
}

static void make_parents(char *path)
{
    for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0777); /* open() reports what matters */
        *slash = '/';
    }
}

static int write_to_file(struct write_piece *piece)
{
    int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY;

    if (piece->mode == SPOOL_STORE)
        return file_replace(piece->path, evbuffer_pullup(piece->bytes, -1),
                            evbuffer_get_length(piece->bytes), 0600)
                   ? 0
                   : errno;
    if (piece->mode == SPOOL_CREATE)
        make_parents(piece->path);
    int fd = open(piece->path, piece->mode == SPOOL_APPEND ? flags : flags | O_TRUNC, 0666);
    if (fd < 0)
        return errno;
    int error = write_to_fd(fd, piece->bytes);
    return close(fd) < 0 && error == 0 ? errno : error;
}

static void batch_write(void *task)
{
    struct write_batch *batch = task;
    size_t written[FRAME_STDERR + 1] = {0};
    bool has_failed = false;

    for (int i = 0; i < batch->count; i++) {
        struct write_piece *piece = &batch->pieces[i];

        for (int kind = FRAME_STDOUT; kind <= FRAME_STDERR; kind++)
            written[kind] +=
                piece->fd == batch->record.fds[kind] ? evbuffer_get_length(piece->bytes) : 0;
        piece->error = piece->path ? write_to_file(piece) : write_to_fd(piece->fd, piece->bytes);
        has_failed |= piece->error != 0;
    }
    if (batch->receipts && batch->has_receipts && !has_failed)
        receipts_write(batch->receipts, &batch->record, written);
}

static void return_credit(struct spool *spool, struct spool_credit *credit)
{
    for (enum frame_kind stream = FRAME_STDOUT; stream <= FRAME_STDERR; stream++)
        if (credit->bytes[stream] > 0)
            stream_consume(&spool->stdio[stream], credit->bytes[stream]);
    *credit = (struct spool_credit){0};
}

static void on_flush(evutil_socket_t fd, short what, void *argument)
{
    struct spool *spool = argument;
    struct write_batch *batch = spool->filling;

    (void)fd, (void)what;
    if (spool->worker && worker_is_busy(spool->worker))
        return;
    spool->filling = NULL;
    if (batch == NULL || spool->worker == NULL) {
        batch_free(batch);
        return_credit(spool, &spool->filling_credit);
        return;
    }
    batch->has_receipts = spool->keeps_receipts;
    spool->writing_credit = spool->filling_credit;
    spool->filling_credit = (struct spool_credit){0};
    spool->writing_since = clock_seconds();
    worker_submit(spool->worker, batch);
}

/* Waits for the end of this turn of the loop, so that frames that came together go together. */
static void flush_soon(struct spool *spool)
{
    event_active(spool->flush, 0, 0);
}

static void on_written(void *owner, void *task)
{
    struct spool *spool = owner;
    struct write_batch *batch = task;

    for (int i = 0; i < batch->count; i++) {
        const struct write_piece *piece = &batch->pieces[i];

        spool->keeps_receipts &= piece->error == 0; /* what follows a gap must be fetched again */
        if (piece->error)
            spool->failed(spool->owner, piece->fd, piece->path, piece->error);
    }
    batch_free(batch);
    return_credit(spool, &spool->writing_credit);
    flush_soon(spool);
}

struct spool *spool_new(struct event_base *base, struct stream *stdio,
                        spool_failure_handler *failed, void *owner)
{
    static const struct worker_calls calls = {batch_write, on_written, batch_free};
    struct spool *spool = xmalloc(sizeof *spool);

    *spool = (struct spool){.stdio = stdio, .failed = failed, .owner = owner};
    spool->worker = worker_new(base, &calls, spool);
    spool->flush = must_have(event_new(base, -1, 0, on_flush, spool));
    return spool;
}

static struct evbuffer *add_piece(struct spool *spool, struct write_piece piece)
{
    if (spool->filling == NULL)
        spool->filling = xmemdup(&(struct write_batch){.receipts = spool->keeps_receipts
                                                                       ? must_have(evbuffer_new())
                                                                       : NULL,
                                                       .record = spool->record},
                                 sizeof *spool->filling);
    piece.bytes = must_have(evbuffer_new());
    *APPEND(spool->filling->pieces, spool->filling->count) = piece;
    flush_soon(spool);
    return piece.bytes;
}

struct evbuffer *spool_to_fd(struct spool *spool, int fd)
{
    const struct write_batch *batch = spool->filling;

    if (batch && batch->pieces[batch->count - 1].fd == fd)
        return batch->pieces[batch->count - 1].bytes;
    return add_piece(spool, (struct write_piece){.fd = fd});
}

struct evbuffer *spool_to_file(struct spool *spool, const char *path, enum spool_file_mode mode)
{
    return add_piece(spool, (struct write_piece){.fd = -1, .path = xstrdup(path), .mode = mode});
}

void spool_keep_receipts(struct spool *spool, struct record_files files)
{
    spool->keeps_receipts = true;
    spool->record = files;
}

void spool_add_receipt(struct spool *spool, const struct packet *packet)
{
    if (spool->filling && spool->filling->receipts)
        receipts_add(spool->filling->receipts, packet);
}

void spool_add_credit(struct spool *spool, enum frame_kind stream, int bytes)
{
    spool->filling_credit.bytes[stream] += bytes;
    flush_soon(spool);
}

bool spool_is_idle(const struct spool *spool)
{
    return spool->worker == NULL || (spool->filling == NULL && !worker_is_busy(spool->worker));
}

bool spool_abandon_if_stalled(struct spool *spool, double seconds)
{
    if (spool->worker == NULL || !worker_is_busy(spool->worker) ||
        clock_seconds() - spool->writing_since < seconds)
        return false;
    worker_free(spool->worker);
    spool->worker = NULL;
    return_credit(spool, &spool->writing_credit);
    flush_soon(spool);
    return true;
}

void spool_free(struct spool *spool)
{
    worker_free(spool->worker);
    event_free(spool->flush);
    batch_free(spool->filling);
    free(spool);
}
