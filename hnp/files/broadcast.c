#include "hnp/files/broadcast.h"

#include <stdlib.h>
#include <sys/param.h>

#include "hnp/base/pace.h"
#include "hnp/base/task.h"
#include "hnp/hosts/host.h"
#include "ship/archive/packer.h"
#include "transport/protocol/shared_bytes.h"
#include "util/alloc.h"
#include "util/status.h"

enum {
    KEPT_PIECES = 32,
    PIECES_A_TASK = 8,
    ALL_IN_FLIGHT = 64, /* pieces, shared among the hosts */
    MOST_IN_FLIGHT = 16,
};

struct packing {
    struct task task;
    struct sources *sources; /* held, as the packer borrows from them */
    struct packer *packer;
    struct piece pieces[PIECES_A_TASK];
    int count;
    bool has_failed;
    struct error err;
};

struct kept_piece {
    struct shared_bytes *bytes; /* each recipient's link may still hold them */
    long long content;
    int unsent; /* recipients that have yet to be sent it */
};

struct recipient {
    TAILQ_ENTRY(recipient) siblings;
    bool is_ready; /* it is among those that have credit for a piece that is there */
    struct broadcast *broadcast;
    struct keeper_ref *keeper; /* NULL once it has stored all, or is gone */
    struct stream stream;
    long sent;      /* pieces */
    long under_way; /* bytes */
};

struct broadcast {
    struct client_ref *client;
    struct broadcast_handler handler;
    bool is_for_directory, has_bases;
    struct packing *packing;
    struct kept_piece kept[KEPT_PIECES]; /* a ring of those from `first` to `end` */
    long first, end;
    bool has_last;
    struct recipient *recipients;
    int recipient_count;
    int unfinished;                /* those with a keeper */
    TAILQ_HEAD(, recipient) ready; /* they take turns */
    struct pace pace;
    long under_way;
    long long done;
    char *problem;
};

static void pack(struct task *task)
{
    struct packing *self = (struct packing *)task;

    do
        self->has_failed = packer_next(self->packer, &self->pieces[self->count], &self->err) < 0;
    while (!self->has_failed && !self->pieces[self->count++].is_last &&
           self->count < PIECES_A_TASK);
}

static void discard(struct task *task)
{
    CLEANUP_FREE struct packing *self = (struct packing *)task;

    for (int i = 0; i < self->count; i++)
        free(self->pieces[i].bytes);
    packer_free(self->packer);
    self->sources->readers--;
    sources_let_go(self->sources);
}

static void queue_if_ready(struct broadcast *self, struct recipient *to)
{
    if (to->is_ready || to->sent == self->end || !to->keeper || !stream_room(&to->stream))
        return;
    to->is_ready = true;
    TAILQ_INSERT_TAIL(&self->ready, to, siblings);
}

static void leave_queue(struct broadcast *self, struct recipient *to)
{
    if (to->is_ready)
        TAILQ_REMOVE(&self->ready, to, siblings);
    to->is_ready = false;
}

static void send_piece(struct broadcast *self, struct recipient *to)
{
    struct kept_piece *piece = &self->kept[to->sent++ % KEPT_PIECES];
    struct shared_bytes *bytes = piece->bytes;

    piece->unsent--;
    stream_send(&to->stream,
                (struct packet){PACKET_DATA, .data = {bytes->start, bytes->size}, .shared = bytes});
    if (self->has_last && to->sent == self->end)
        stream_end(&to->stream);
    to->under_way += (long)bytes->size;
    self->under_way += (long)bytes->size;
    leave_queue(self, to);
    queue_if_ready(self, to);
}

/* Credit counts every piece as a full one, so each confirmed one is taken to be of average size. */
static void note_arrival(struct recipient *to, long credit)
{
    struct broadcast *self = to->broadcast;
    long owed = to->stream.terms.window - to->stream.credit + credit;
    long bytes = credit > 0 && credit < owed ? to->under_way * credit / owed : to->under_way;

    to->under_way -= bytes;
    self->under_way -= bytes;
    pace_note_arrival(&self->pace, self->client->context->now, bytes);
}

static void drop_recipient(struct broadcast *self, struct recipient *to)
{
    for (; to->sent < self->end; to->sent++)
        self->kept[to->sent % KEPT_PIECES].unsent--;
    leave_queue(self, to);
    to->keeper = NULL;
    self->unfinished--;
}

/* A keeper closes its stream when it has stored all, or has failed to. */
static void on_packet(void *owner, const struct packet *packet)
{
    struct recipient *to = owner;
    struct broadcast *self = to->broadcast;
    bool is_closed = packet->type == PACKET_CLOSE, is_stored = is_closed && packet->value == 0;

    if (is_closed && packet->value == STREAM_FELL_SHORT && self->has_bases)
        self->handler.fell_short(self->handler.owner, to->keeper->host);
    else if (is_closed && !is_stored && self->problem == NULL)
        self->problem = xasprintf("%s: %.*s", to->keeper->host->name, (int)packet->data.size,
                                  packet->data.start);
    if (is_stored && self->is_for_directory)
        keeper_ref_end_update(to->keeper, true);
    note_arrival(to, packet->type == PACKET_CREDIT ? packet->value : 0);
    if (stream_is_open(&to->stream))
        queue_if_ready(self, to);
    else
        drop_recipient(self, to);
    context_wake(self->client->context);
}

struct broadcast *broadcast_create(const struct keeper_list *keepers, struct sources *sources,
                                   const struct manifest *manifest, struct bytes wanted, int job,
                                   struct broadcast_handler handler)
{
    struct broadcast *self = xcalloc(1, sizeof *self);
    struct client_ref *client = self->client = keepers->items[0]->set->client;
    int window = MAX(1, MIN(ALL_IN_FLIGHT / keepers->count, MOST_IN_FLIGHT));
    struct stream_terms terms =
        piece_stream_terms((uint32_t)context_next_id(client->context), window);

    TAILQ_INIT(&self->ready);
    self->handler = handler;
    self->is_for_directory = job == 0;
    self->has_bases = wanted.size > bitmap_size(manifest->count);
    self->packing = xcalloc(1, sizeof *self->packing);
    self->packing->task = (struct task){.perform = pack, .discard = discard};
    self->packing->packer = packer_create(manifest, wanted);
    self->packing->sources = sources_hold(sources);
    sources->readers++;
    self->unfinished = self->recipient_count = keepers->count;
    self->recipients = xcalloc((size_t)keepers->count, sizeof *self->recipients);
    for (int i = 0; i < keepers->count; i++) {
        struct recipient *to = &self->recipients[i];

        *to = (struct recipient){.broadcast = self, .keeper = keepers->items[i]};
        stream_open(&to->stream, &to->keeper->peer, terms, on_packet, to);
        stream_send(&to->stream,
                    (struct packet){PACKET_OPEN, .value = (uint32_t)window, .tree = job});
    }
    return self;
}

static void drop_piece(struct broadcast *self)
{
    struct kept_piece *piece = &self->kept[self->first++ % KEPT_PIECES];

    self->done = piece->content;
    shared_bytes_release(piece->bytes);
}

void broadcast_free(struct broadcast *self)
{
    for (struct recipient *to = self->recipients; to < self->recipients + self->recipient_count;
         to++)
        stream_close(&to->stream, STATUS_FAILED, NULL);
    while (self->first < self->end)
        drop_piece(self);
    task_release(&self->packing->task);
    free(self->recipients);
    free(self->problem);
    free(self);
}

static int take_packed(struct broadcast *self, struct error *err)
{
    struct packing *packing = self->packing;

    if (task_is_overdue(&packing->task, self->client->context))
        client_say(self->client,
                   "still waiting to read the files to send; is their file server down?");
    if (packing->task.is_busy)
        return 0;
    for (int i = 0; i < packing->count; i++) {
        const struct piece *piece = &packing->pieces[i];

        self->kept[self->end++ % KEPT_PIECES] = (struct kept_piece){
            shared_bytes_take(piece->bytes, piece->size), piece->content, self->unfinished};
        self->has_last = piece->is_last;
    }
    for (int i = 0; packing->count && i < self->recipient_count; i++)
        queue_if_ready(self, &self->recipients[i]);
    packing->count = 0;
    return packing->has_failed ? fail(err, "%s", packing->err.text) : 0;
}

int broadcast_advance(struct broadcast *self, struct error *err)
{
    if (self->problem)
        return fail(err, "%s", self->problem);
    if (take_packed(self, err) < 0)
        return -1;
    bool is_done = self->unfinished == 0;

    while (!TAILQ_EMPTY(&self->ready) && self->under_way < pace_window(&self->pace))
        send_piece(self, TAILQ_FIRST(&self->ready));
    while (self->first < self->end && self->kept[self->first % KEPT_PIECES].unsent == 0)
        drop_piece(self);
    if (self->has_last) {
        packer_free(self->packing->packer);
        self->packing->packer = NULL;
    }
    if (is_done || self->has_last || self->packing->task.is_busy ||
        self->end - self->first > KEPT_PIECES - PIECES_A_TASK)
        return is_done;
    return task_start(&self->packing->task, self->client->context, err);
}

long long broadcast_progress(const struct broadcast *self)
{
    return self->done;
}
