#include "keeper/files/write_back.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "keeper/files/generation.h"
#include "ship/archive/packer.h"
#include "util/alloc.h"
#include "util/os/clock.h"
#include "util/os/events.h"
#include "util/os/worker.h"
#include "util/path.h"

enum {
    PIPE_BYTES = 8 * PIECE_BYTES,
    MOST_RETRIES = 8,
    SCAN_BACKOFF = 150, /* these pauses are multiples of the CPU time that the work took */
    CHECK_BACKOFF = 10,
    FIRST_STREAM = 1 << 30 /* above the ids of the HNP's own streams of files */
};

static const double SECONDS_BETWEEN_SCANS = 2, SECONDS_AFTER_HOLDING = 0.6;
static const double SECONDS_OF_PATIENCE = 2, SECONDS_AFTER_FAILURE = 10;
static const double SECONDS_BETWEEN_SIGNS_OF_LIFE = 2;

struct write_back {
    struct local_run *run;
    struct copy *copy;
    char *spool_folder;
    struct event *timer;
    bool is_due;        /* it is time to look for changes */
    bool has_new_ranks; /* since the current or last generation began */
    bool is_home, has_tried_final, is_over;
    int applied, retries;
    double held_since;
    struct ints flushes,
        covered_flushes; /* the ids of requests for the next generation, and this */

    /* The current generation. */
    struct generation *generation; /* NULL while there is none */
    bool is_last;
    struct worker *worker; /* NULL once it is made */
    int fd;                /* where it is read from */
    struct event *readable;
    struct stream stream;
    bool was_opened;
    enum generation_outcome outcome;
};

static void send_pieces(struct write_back *self)
{
    CLEANUP_FREE char *bytes = xmalloc(PIECE_BYTES);

    while (stream_room(&self->stream)) {
        ssize_t size = read(self->fd, bytes, PIECE_BYTES);

        if (size > 0) {
            stream_write(&self->stream, (struct bytes){bytes, (size_t)size});
        } else if (size == 0) {
            stream_end(&self->stream);
        } else if (errno == EAGAIN) {
            event_add(self->readable, NULL);
            return;
        } else {
            stream_close(&self->stream, GENERATION_FAILED, strerror(errno));
        }
    }
}

static void mark_lacking(struct write_back *self, struct bytes paths)
{
    CLEANUP_FREE char *list = xcalloc(paths.size + 1, 1);

    memcpy(list, paths.start, paths.size);
    for (const char *at = list; at < list + paths.size; at += strlen(at) + 1) {
        const char *directory = self->copy->directory;
        CLEANUP_FREE char *path = xasprintf("%s%s%s", directory, *directory ? "/" : "", at);
        const struct file_entry *indexed = copy_find(self->copy, path);

        if (indexed)
            copy_state(self->copy, indexed)->sends_whole = true;
    }
}

static void stop_reading(struct write_back *self)
{
    if (self->readable)
        event_free(self->readable);
    if (self->fd >= 0)
        close(self->fd); /* which also stops a thread that waits for the pipe */
    self->readable = NULL;
    self->fd = -1;
}

static void cancel(struct write_back *self)
{
    self->generation->is_cancelled = true;
    self->outcome = GENERATION_FAILED;
    stream_drop(&self->stream);
    stop_reading(self);
}

static void on_packet(void *owner, const struct packet *packet)
{
    struct write_back *self = owner;

    if (packet->type == PACKET_CREDIT) {
        send_pieces(self);
    } else if (packet->type == PACKET_CLOSE && self->stream.sent_end) {
        self->outcome = packet->value <= GENERATION_INCOMPLETE ? packet->value : GENERATION_FAILED;
        self->is_home &= self->outcome == GENERATION_APPLIED;
        if (self->outcome == GENERATION_INCOMPLETE && packet->data.size)
            mark_lacking(self, packet->data);
    } else if (packet->type == PACKET_CLOSE) {
        cancel(self);
    }
}

/* The HNP gives credit when it is this host's turn. */
static void open_stream(struct write_back *self)
{
    struct uplink *uplink = self->run->uplink;

    if (self->was_opened)
        return;
    self->was_opened = true;
    stream_open(&self->stream, &uplink->hnp,
                piece_stream_terms(FIRST_STREAM | ++uplink->last_stream, 0), on_packet, self);
    stream_send(&self->stream,
                (struct packet){PACKET_OPEN, .value = (uint32_t)self->generation->mebibytes,
                                .job = self->is_last});
}

static void on_readable(int fd, short what, void *owner)
{
    (void)fd, (void)what;
    open_stream(owner);
    send_pieces(owner);
}

static void make(void *generation)
{
    generation_make(generation);
}

static void on_made(void *owner, void *task)
{
    struct write_back *self = owner;
    struct generation *generation = task;

    worker_free(self->worker);
    self->worker = NULL;
    if (generation->fd >= 0)
        close(generation->fd);
    if (generation->is_cancelled)
        return;
    if (generation->result == 0 && !generation->is_written) {
        self->outcome = GENERATION_APPLIED;
        stream_close(&self->stream, GENERATION_APPLIED, NULL);
        return;
    }
    open_stream(self);
    if (generation->result < 0)
        stream_close(&self->stream, GENERATION_FAILED, generation->err.text);
    else if (!generation->is_final)
        lseek(self->fd, 0, SEEK_SET);
    send_pieces(self);
}

/* While ranks run, a generation goes into a file first. So it is read at the disk's speed, before
 * they change it again, however slow the link is. */
static int open_channel(struct write_back *self, struct generation *generation)
{
    int ends[2];

    if (!generation->is_final) {
        self->fd = path_open_scratch(self->spool_folder);
        generation->fd = self->fd < 0 ? -1 : fcntl(self->fd, F_DUPFD_CLOEXEC, 0);
        return generation->fd < 0
                   ? fail(&generation->err, "cannot write in %s: %m", self->spool_folder)
                   : 0;
    }
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail(&generation->err, "cannot open a pipe: %m");
    self->fd = ends[0];
    generation->fd = ends[1];
    fcntl(self->fd, F_SETPIPE_SZ, PIPE_BYTES);
    fcntl(self->fd, F_SETFL, O_NONBLOCK);
    self->readable = must_have(event_new(self->run->base, self->fd, EV_READ, on_readable, self));
    event_add(self->readable, NULL);
    timer_start(self->timer, SECONDS_BETWEEN_SIGNS_OF_LIFE);
    return 0;
}

static void begin(struct write_back *self, enum run_activity activity)
{
    static const struct worker_calls calls = {make, on_made, NULL};
    struct generation *generation = self->generation = xcalloc(1, sizeof *generation);
    bool is_patient =
        self->held_since == 0 || clock_seconds() < self->held_since + SECONDS_OF_PATIENCE;

    self->is_last = activity == ACTIVITY_ENDING;
    generation->copy = self->copy;
    generation->fd = -1;
    generation->is_final = activity != ACTIVITY_RUNNING;
    generation->is_patient = is_patient && self->flushes.count == 0;
    generation->skips_scan = self->is_home;
    /* With the last one the HNP asks for what ranks on the head have overwritten since. */
    generation->is_forced =
        self->is_last && self->applied && self->run->spec->results == RESULTS_MERGED;
    for (const char *root = NULL; (root = run_files_next_tree(self->run->files, root));)
        strv_add(&generation->trees, root);
    for (int i = 0; i < self->flushes.count; i++)
        *APPEND(self->covered_flushes.items, self->covered_flushes.count) = self->flushes.items[i];
    self->flushes.count = 0;
    self->is_due = self->has_new_ranks = self->was_opened = false;
    self->outcome = GENERATION_FAILED;
    if (open_channel(self, generation) == 0)
        self->worker = worker_try(self->run->base, &calls, self, generation, &generation->err);
    if (self->worker == NULL) {
        generation->result = -1;
        on_made(self, generation);
    }
}

static double pause_after(const struct write_back *self, const struct generation *generation)
{
    if (self->outcome == GENERATION_FAILED)
        return SECONDS_AFTER_FAILURE;
    return MAX(
        generation->has_held ? SECONDS_AFTER_HOLDING : SECONDS_BETWEEN_SCANS,
        MAX(SCAN_BACKOFF * generation->scan_seconds, CHECK_BACKOFF * generation->check_seconds));
}

static void answer_flushes(struct write_back *self, struct ints *ids)
{
    for (int i = 0; i < ids->count; i++)
        uplink_answer(self->run->uplink, MSG_FLUSH, ids->items[i], REPLY_OK, NULL);
    ids->count = 0;
}

static void finish(struct write_back *self)
{
    CLEANUP_FREE struct generation *generation = self->generation;
    bool is_applied = self->outcome == GENERATION_APPLIED;
    bool is_whole = is_applied && !generation->has_held;
    bool is_awaited = generation->is_final || self->covered_flushes.count;
    bool tries_again =
        (self->outcome == GENERATION_INCOMPLETE || (is_applied && !is_whole && is_awaited)) &&
        self->retries++ < MOST_RETRIES;

    if (is_applied)
        generation_commit(generation);
    self->applied += is_applied && generation->is_written;
    self->is_home = is_whole && generation->is_final && !self->has_new_ranks;
    self->held_since = !generation->has_held ? 0
                       : self->held_since    ? self->held_since
                                             : clock_seconds();
    self->is_due = tries_again;
    if (!tries_again) {
        self->retries = 0;
        self->has_tried_final = generation->is_final && !self->has_new_ranks;
        self->is_over = self->is_last;
        answer_flushes(self, &self->covered_flushes);
    }
    timer_start(self->timer, pause_after(self, generation));
    stop_reading(self);
    generation_clear(generation);
    self->generation = NULL;
}

/* A long comparison of files sends nothing, and must not look like a host that hangs. */
static void on_timer(int fd, short what, void *owner)
{
    struct write_back *self = owner;

    (void)fd, (void)what;
    self->is_due = true;
    if (self->worker == NULL || !self->generation->is_final || self->generation->is_cancelled)
        return;
    open_stream(self);
    if (stream_room(&self->stream))
        stream_write(&self->stream, (struct bytes){"", 0});
    timer_start(self->timer, SECONDS_BETWEEN_SIGNS_OF_LIFE);
}

static bool is_wanted(const struct write_back *self, enum run_activity activity)
{
    if (self->is_over || activity == ACTIVITY_PAUSED)
        return false;
    if (activity == ACTIVITY_RUNNING)
        return self->spool_folder && (self->is_due || self->flushes.count);
    return activity == ACTIVITY_ENDING || !self->has_tried_final || self->flushes.count ||
           (self->is_due && !self->is_home);
}

void write_back_advance(struct write_back *self, enum run_activity activity)
{
    bool is_superseded = self->worker && !self->generation->is_final && activity == ACTIVITY_ENDING;

    if (self->generation && (activity == ACTIVITY_CUT_OFF || is_superseded))
        cancel(self);
    if (self->generation && self->worker == NULL && !stream_is_open(&self->stream))
        finish(self);
    self->is_over |= activity == ACTIVITY_CUT_OFF;
    if (activity == ACTIVITY_ENDING && self->is_home && !self->generation &&
        !(self->applied && self->run->spec->results == RESULTS_MERGED))
        self->is_over = true;
    if (self->generation || !is_wanted(self, activity))
        return;
    begin(self, activity);
    if (self->worker == NULL)
        finish(self);
}

struct write_back *write_back_create(struct local_run *run, struct copy *copy,
                                     const char *spool_folder)
{
    struct write_back *self = xmalloc(sizeof *self);

    *self = (struct write_back){
        run, copy, xstrdup(spool_folder), .is_home = true, .has_tried_final = true, .fd = -1};
    self->timer = timer_new(run->base, on_timer, self);
    return self;
}

void write_back_free(struct write_back *self)
{
    if (self == NULL)
        return;
    event_free(self->timer);
    free(self->flushes.items);
    free(self->covered_flushes.items);
    free(self->spool_folder);
    free(self);
}

void write_back_note_ranks(struct write_back *self)
{
    if (self->has_tried_final && self->generation == NULL) {
        self->is_due = false;
        timer_start(self->timer, SECONDS_BETWEEN_SCANS);
    }
    self->has_new_ranks = true;
    self->is_home = self->has_tried_final = false;
}

void write_back_flush(struct write_back *self, int id)
{
    *APPEND(self->flushes.items, self->flushes.count) = id;
}

bool write_back_is_busy(const struct write_back *self)
{
    return self->generation != NULL;
}

bool write_back_is_home(const struct write_back *self)
{
    return self->is_home && self->generation == NULL;
}

bool write_back_is_over(const struct write_back *self)
{
    return self->is_over && self->generation == NULL;
}

int write_back_generations(const struct write_back *self)
{
    return self->applied;
}
