#include "hnp/files/feed.h"

#include <stdlib.h>
#include <sys/param.h>

#include "hnp/base/task.h"
#include "hnp/hosts/host.h"
#include "ship/archive/packer.h"
#include "util/alloc.h"

enum {
    KEPT_PIECES = 32,
    PIECES_A_TASK = 8,
    ALL_IN_FLIGHT = 64, /* pieces, shared among the hosts */
    MOST_IN_FLIGHT = 16,
};

struct packing {
    struct task task;
    struct packer *packer;
    struct piece pieces[PIECES_A_TASK];
    int count;
    bool has_failed;
    struct error err;
};

struct recipient {
    struct host *host;
    long sent, stored; /* pieces */
    bool has_failed;
};

struct feed {
    struct keeper_set *keepers;
    int id, job;
    struct packing *packing;
    struct piece kept[KEPT_PIECES]; /* a ring of those from `first` to `end` */
    long first, end;
    bool has_last;
    struct recipient *recipients;
    int recipient_count;
    long long done, total;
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
    struct packing *self = (struct packing *)task;

    for (int i = 0; i < self->count; i++)
        free(self->pieces[i].bytes);
    packer_free(self->packer);
    free(self);
}

struct feed *feed_create(struct keeper_set *keepers, struct manifest *manifest, int job)
{
    struct feed *feed = xcalloc(1, sizeof *feed);

    feed->keepers = keepers;
    feed->id = context_next_id(keepers->client->context);
    feed->job = job;
    feed->total = manifest->bytes;
    feed->packing = xcalloc(1, sizeof *feed->packing);
    feed->packing->task = (struct task){.perform = pack, .discard = discard};
    feed->packing->packer = packer_create(manifest);
    return feed;
}

int feed_add_host(struct feed *feed, struct host *host)
{
    APPEND(feed->recipients, feed->recipient_count)->host = host;
    return feed->recipient_count - 1;
}

static void drop_pieces(struct feed *feed, long until)
{
    for (; feed->first < until; feed->first++) {
        feed->done = feed->kept[feed->first % KEPT_PIECES].content;
        free(feed->kept[feed->first % KEPT_PIECES].bytes);
    }
}

void feed_free(struct feed *feed)
{
    drop_pieces(feed, feed->end);
    task_release(&feed->packing->task);
    free(feed->recipients);
    free(feed->problem);
    free(feed);
}

static int take_packed(struct feed *feed, struct error *err)
{
    struct packing *packing = feed->packing;

    if (task_is_overdue(&packing->task, feed->keepers->client->context))
        client_say(feed->keepers->client,
                   "still waiting to read the files to send; is their file server down?");
    if (packing->task.is_busy)
        return 0;
    for (int i = 0; i < packing->count; i++) {
        feed->kept[feed->end++ % KEPT_PIECES] = packing->pieces[i];
        feed->has_last = packing->pieces[i].is_last;
    }
    packing->count = 0;
    return packing->has_failed ? fail(err, "%s", packing->err.text) : 0;
}

static void send_pieces(struct feed *feed, struct recipient *to, struct keeper_ref *keeper)
{
    int window = MAX(1, MIN(ALL_IN_FLIGHT / feed->recipient_count, MOST_IN_FLIGHT));

    for (; to->sent < feed->end && to->sent - to->stored < window; to->sent++) {
        const struct piece *piece = &feed->kept[to->sent % KEPT_PIECES];

        keeper_ref_send(keeper,
                        &(struct message){.type = MSG_FILE,
                                          .data = {piece->bytes, piece->size},
                                          .file = {feed->id, feed->job, piece->is_last, NULL}});
    }
}

int feed_advance(struct feed *feed, struct error *err)
{
    if (feed->problem)
        return fail(err, "%s", feed->problem);
    if (take_packed(feed, err) < 0)
        return -1;
    long least_sent = feed->end;
    bool is_done = true;

    for (struct recipient *to = feed->recipients; to < feed->recipients + feed->recipient_count;
         to++) {
        struct keeper_ref *keeper = to->host ? keepers_find_active(feed->keepers, to->host) : NULL;

        if (keeper == NULL) {
            to->host = NULL; /* a later keeper there has none of it */
            continue;
        }
        send_pieces(feed, to, keeper);
        least_sent = MIN(least_sent, to->sent);
        is_done &= feed->has_last && to->stored == feed->end;
    }
    drop_pieces(feed, least_sent);
    if (feed->has_last) {
        packer_free(feed->packing->packer);
        feed->packing->packer = NULL;
    }
    if (is_done || feed->has_last || feed->packing->task.is_busy ||
        feed->end - feed->first > KEPT_PIECES - PIECES_A_TASK)
        return is_done;
    return task_start(&feed->packing->task, feed->keepers->client->context, err);
}

bool feed_is_stored(const struct feed *feed, int recipient)
{
    const struct recipient *to = &feed->recipients[recipient];

    return feed->has_last && to->stored == feed->end && !to->has_failed;
}

bool feed_take_stored(struct feed *feed, const struct host *host, const struct file_message *stored)
{
    for (int i = 0; stored->transfer == feed->id && i < feed->recipient_count; i++) {
        struct recipient *to = &feed->recipients[i];

        if (to->host == host && to->stored < to->sent)
            to->stored++;
        to->has_failed |= to->host == host && stored->problem;
        if (to->host == host && stored->problem && !feed->problem)
            feed->problem = xasprintf("%s: %s", host->name, stored->problem);
    }
    return stored->transfer == feed->id;
}

void feed_add_progress(const struct feed *feed, long long *done, long long *total)
{
    *done += feed->done;
    *total += feed->total;
}
