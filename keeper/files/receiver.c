#include "keeper/files/receiver.h"

#include <stdlib.h>
#include <string.h>

#include "keeper/files/sshfs.h"
#include "keeper/files/tree.h"
#include "ship/archive/list_patch.h"
#include "ship/archive/packer.h"
#include "util/alloc.h"
#include "util/path.h"
#include "util/status.h"

struct incoming_files {
    LIST_ENTRY(incoming_files) siblings;
    struct receiver *receiver;
    struct stream stream;
    int job; /* whose tree they are; 0 for the directory's files */
};

static struct shipped_tree *find_tree(const struct receiver *self, int job)
{
    for (int i = 0; i < self->tree_count; i++)
        if (self->trees[i]->message.offer.job == job)
            return self->trees[i];
    return NULL;
}

struct shipped_job receiver_find(const struct receiver *self, int job)
{
    const struct shipped_tree *tree = find_tree(self, job);

    return tree && tree->root ? (struct shipped_job){&tree->message.offer, .root = tree->root}
                              : (struct shipped_job){0};
}

bool receiver_has(const struct receiver *self, int job)
{
    const struct shipped_tree *tree = find_tree(self, job);

    return tree ? tree->state == TREE_WHOLE : job == SSHFS_JOB && self->has_own_sshfs;
}

void receiver_forget(struct receiver *self, int job)
{
    for (int i = self->tree_count - 1; i >= 0; i--) {
        if (self->trees[i]->message.offer.job == job) {
            tree_close(self->trees[i]);
            free(self->trees[i]);
            self->trees[i] = self->trees[--self->tree_count];
        }
    }
}

void receiver_await_step(const struct receiver *self)
{
    event_base_loopexit(self->run->base, NULL);
}

static void answer_offer(struct receiver *self, struct shipped_tree *tree, const struct error *err)
{
    struct message reply = message_reply(MSG_OFFER, tree->message.id);
    struct bytes sums =
        tree->state == TREE_WANTS_MANIFEST ? list_sums(tree->earlier) : (struct bytes){0};

    reply.status = tree->state == TREE_FAILED           ? REPLY_FAILED
                   : tree->state == TREE_DEFERRED       ? REPLY_DUPLICATE
                   : tree->state == TREE_WANTS_MANIFEST ? REPLY_NOT_FOUND
                                                        : REPLY_OK;
    reply.problem = tree->state == TREE_FAILED ? err->text : NULL;
    reply.data = tree->state == TREE_WANTS_FILES ? request_answer(&tree->build.request) : sums;
    tree->message.id = 0;
    if (reply.status == REPLY_OK)
        run_files_note_tree(self->run->files, tree->root);
    uplink_send(self->run->uplink, &reply);
    free((char *)sums.start);
    if (tree->state == TREE_FAILED || tree->state == TREE_DEFERRED)
        receiver_forget(self, tree->message.offer.job);
}

void receiver_advance(struct receiver *self)
{
    for (int i = 0; i < self->tree_count; i++) {
        struct shipped_tree *tree = self->trees[i];

        if (tree->message.id && request_advance(&tree->build.request))
            answer_offer(self, tree, &(struct error){0});
        else if (tree->message.id)
            receiver_await_step(self);
    }
}

static struct shipped_tree *open_tree(struct receiver *self, const struct message *offer,
                                      struct error *err)
{
    struct run_files *files = self->run->files;
    struct shipped_tree *tree = xmalloc(sizeof *tree);

    receiver_forget(self, offer->offer.job);
    if (offer->offer.is_head) {
        run_files_make(&files->temporary, err);
        tree_open_originals(tree, offer, files->temporary.path, err);
    } else {
        tree_open(tree, offer, files->run, run_files_user_name(files), err);
    }
    return *APPEND(self->trees, self->tree_count) = tree;
}

void receiver_take_offer(struct receiver *self, const struct message *offer)
{
    CLEANUP_FREE char *sshfs = offer->offer.job == SSHFS_JOB ? sshfs_find() : NULL;
    struct shipped_tree *tree = find_tree(self, offer->offer.job);
    struct error err;

    self->has_own_sshfs |= sshfs != NULL;
    if (receiver_has(self, offer->offer.job)) {
        uplink_answer(self->run->uplink, MSG_OFFER, offer->id, REPLY_OK, NULL);
        return;
    }
    bool is_known = tree && tree->state != TREE_FAILED &&
                    strcmp(tree->message.offer.tree, offer->offer.tree) == 0;

    if (!is_known)
        tree = open_tree(self, offer, &err);
    else if (tree->state == TREE_WANTS_MANIFEST && offer->data.size)
        tree_take_manifest(tree, offer->data, &err);
    tree->message.id = offer->id;
    if (tree->state != TREE_WANTS_FILES)
        answer_offer(self, tree, &err);
}

static void drop_incoming(struct incoming_files *files)
{
    stream_drop(&files->stream);
    LIST_REMOVE(files, siblings);
    free(files);
}

void receiver_drop_transfer(struct receiver *self)
{
    for (struct incoming_files *files = LIST_FIRST(&self->incoming), *next; files; files = next) {
        next = LIST_NEXT(files, siblings);
        if (files->job == 0)
            drop_incoming(files);
    }
    transfer_clear(&self->transfer);
}

/* Returns 1 once all files are there, 0 until then, or -1. */
static int store(struct incoming_files *files, struct bytes piece, bool is_last, struct error *err)
{
    struct shipped_tree *tree = find_tree(files->receiver, files->job);

    if (files->job == 0 && files->receiver->transfer.unpacker) {
        int result = transfer_take(&files->receiver->transfer, piece, is_last, err);

        return result >= 0 ? result
                           : fail(err, "%s; make room there, or name another place with --run-dir",
                                  err->text);
    }
    if (tree == NULL || tree->state != TREE_WANTS_FILES || tree->message.id)
        return fail(err, "its keeper got a file that it did not ask for");
    return tree_take(tree, piece, is_last, err) == TREE_FAILED ? -1 : tree->state == TREE_WHOLE;
}

static void on_packet(void *owner, const struct packet *packet)
{
    struct incoming_files *files = owner;
    bool is_end = packet->type == PACKET_END;
    struct error err;
    int result =
        is_end || packet->type == PACKET_DATA ? store(files, packet->data, is_end, &err) : 0;
    bool fell_short = is_end && result == 0;

    if (result < 0)
        stream_close(&files->stream, STATUS_FAILED, err.text);
    else if (is_end)
        stream_close(&files->stream, fell_short ? STREAM_FELL_SHORT : 0, NULL);
    stream_consume(&files->stream, files->stream.unread);
    if (!stream_is_open(&files->stream) && files->job == 0 && !fell_short)
        receiver_drop_transfer(files->receiver);
    else if (!stream_is_open(&files->stream))
        drop_incoming(files);
}

void receiver_open(struct receiver *self, const struct packet *open)
{
    struct incoming_files *files = xmalloc(sizeof *files);

    *files = (struct incoming_files){.receiver = self, .job = open->tree};
    LIST_INSERT_HEAD(&self->incoming, files, siblings);
    stream_open(&files->stream, &self->run->uplink->hnp,
                piece_stream_terms(open->stream, open->value), on_packet, files);
}

void receiver_clear(struct receiver *self)
{
    for (struct incoming_files *files = LIST_FIRST(&self->incoming), *next; files; files = next) {
        next = LIST_NEXT(files, siblings);
        drop_incoming(files);
    }
    while (self->tree_count)
        receiver_forget(self, self->trees[0]->message.offer.job);
    free(self->trees);
    transfer_clear(&self->transfer);
    strv_clear(&self->library_folders);
    *self = (struct receiver){.run = self->run};
}
