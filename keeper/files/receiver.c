#include "keeper/files/receiver.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>

#include "keeper/files/tree.h"
#include "ship/archive/packer.h"
#include "ship/scan/hashes.h"
#include "util/alloc.h"
#include "util/path.h"
#include "util/status.h"

struct incoming_files {
    LIST_ENTRY(incoming_files) siblings;
    struct receiver *receiver;
    struct stream stream;
    int job; /* whose tree they are; 0 for the preloads */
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

    return tree ? (struct shipped_job){&tree->message.offer, tree->root,
                                       &self->run->shared_directories}
                : (struct shipped_job){0};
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

void receiver_take_offer(struct receiver *self, const struct message *offer)
{
    struct shipped_tree *tree = xmalloc(sizeof *tree);
    struct message reply = message_reply(MSG_OFFER, offer->id);
    struct error err;
    struct private_directory *temporary = &self->run->files->temporary;

    if (offer->offer.is_head)
        run_files_make(temporary, &err);
    enum tree_state state = offer->offer.is_head
                                ? tree_open_originals(tree, offer, temporary->path, &err)
                                : tree_open(tree, offer, &reply.data, &err);

    *APPEND(self->trees, self->tree_count) = tree;
    if (state == TREE_FAILED || state == TREE_WANTS_MANIFEST) {
        reply.status = state == TREE_FAILED ? REPLY_FAILED : REPLY_NOT_FOUND;
        reply.problem = state == TREE_FAILED ? err.text : NULL;
        receiver_forget(self, offer->offer.job);
    } else {
        run_files_note_tree(self->run->files, tree->root);
    }
    uplink_send(self->run->uplink, &reply);
    free((char *)reply.data.start);
}

/* On tmpfs, a write through mmap() need not move any of a file's times. */
static void watch_content(struct receiver *self, const struct file_entry *entry)
{
    CLEANUP_FREE char *path = path_from(self->run->files->work.path, entry->path);
    struct statfs system;
    struct stat status;
    struct error ignored;

    if (statfs(path, &system) == 0 && system.f_type == TMPFS_MAGIC && stat(path, &status) == 0)
        hashes_fill_in_one(manifest_add(&self->watched, entry->path, path, &status), &ignored);
}

void receiver_note_changes(struct receiver *self)
{
    struct error ignored;

    for (int i = 0; self->run->files->keeps_results && i < self->watched.count; i++) {
        struct file_entry now = self->watched.entries[i];

        if (hashes_fill_in_one(&now, &ignored) == 0 &&
            strcmp(now.hash.text, self->watched.entries[i].hash.text) != 0)
            utimensat(AT_FDCWD, now.source, NULL, 0);
    }
}

static void on_preloaded(void *owner, const struct file_entry *entry)
{
    struct receiver *self = owner;

    if (entry->size && self->run->files->keeps_results)
        watch_content(self, entry);
    if (entry->type == TYPE_DIRECTORY || fnmatch("lib*.so*", basename(entry->path), 0) != 0)
        return;
    CLEANUP_FREE char *path = path_from(self->run->files->work.path, entry->path),
                      *folder = path_folder(path);

    strv_add_once(&self->library_folders, folder);
}

static int preload(struct receiver *self, struct bytes piece, bool is_last, struct error *err)
{
    struct run_files *files = self->run->files;

    if (self->preloader == NULL && run_files_begin_preloading(files, err) == 0)
        self->preloader = unpacker_create(files->work.path, on_preloaded, self, err);
    if (self->preloader == NULL)
        return -1;
    int result = unpacker_take(self->preloader, piece, is_last, err);

    if (result < 0 || is_last) {
        unpacker_free(self->preloader);
        self->preloader = NULL;
        run_files_end_preloading(files);
    }
    return result < 0 ? fail(err, "%s; make room there, or change the node's TMPDIR", err->text)
                      : 0;
}

static void drop_incoming(struct incoming_files *files)
{
    stream_drop(&files->stream);
    LIST_REMOVE(files, siblings);
    free(files);
}

static int store(struct incoming_files *files, struct bytes piece, bool is_last, struct error *err)
{
    struct shipped_tree *tree = find_tree(files->receiver, files->job);

    if (files->job == 0)
        return preload(files->receiver, piece, is_last, err);
    return tree ? tree_take(tree, piece, is_last, err)
                : fail(err, "its keeper got a file that it did not ask for");
}

static void on_packet(void *owner, const struct packet *packet)
{
    struct incoming_files *files = owner;
    bool is_end = packet->type == PACKET_END;
    struct error err;

    if ((is_end || packet->type == PACKET_DATA) && store(files, packet->data, is_end, &err) < 0)
        stream_close(&files->stream, STATUS_FAILED, err.text);
    else if (is_end)
        stream_close(&files->stream, 0, NULL);
    stream_consume(&files->stream, files->stream.unread);
    if (!stream_is_open(&files->stream))
        drop_incoming(files);
}

void receiver_open(struct receiver *self, const struct packet *open)
{
    struct incoming_files *files = xmalloc(sizeof *files);

    *files = (struct incoming_files){.receiver = self, .job = open->job};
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
    unpacker_free(self->preloader);
    strv_clear(&self->library_folders);
    manifest_clear(&self->watched);
    *self = (struct receiver){.run = self->run};
}
