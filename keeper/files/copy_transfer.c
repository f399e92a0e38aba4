#include "keeper/files/copy_transfer.h"

#include <stdlib.h>

#include "keeper/files/cache.h"
#include "util/alloc.h"
#include "util/path.h"

enum {
    LEAST_SHARED = 64 << 10, /* less is sent sooner than the round trip that a follower waits */
    REPLAY_BYTES = 64 << 10,
    DELTA_REPLAY_BYTES = 512
};

static void on_made(void *copy, const struct file_entry *entry)
{
    copy_record_made(copy, entry);
}

static bool may_replace(void *copy, const struct file_entry *entry)
{
    return copy_is_as_indexed(copy, entry->path);
}

int transfer_begin(struct copy_transfer *self, struct copy *copy, struct error *err)
{
    unpacker_free(self->unpacker);
    self->copy = copy;
    self->unpacker = unpacker_create(copy->cursor.root,
                                     (struct unpacker_handler){copy, on_made, may_replace}, err);
    if (self->unpacker)
        unpacker_set_bases(self->unpacker, &self->request.bases);
    return self->unpacker ? 0 : -1;
}

static void stop_sharing(struct copy_transfer *self)
{
    sharing_leave(&self->beside_copies);
    sharing_leave(&self->beside_trees);
}

/* Followers are asked again as soon as the stream is closed, so their file is closed before. */
int transfer_take(struct copy_transfer *self, struct bytes piece, bool is_last, struct error *err)
{
    sharing_write(&self->beside_copies, piece);
    sharing_write(&self->beside_trees, piece);
    if (is_last)
        stop_sharing(self);
    if (unpacker_take(self->unpacker, piece, is_last, err) < 0)
        return -1;
    if (!is_last || !request_spoiled_again(&self->request))
        return is_last;
    return transfer_begin(self, self->copy, err);
}

void transfer_clear(struct copy_transfer *self)
{
    stop_sharing(self);
    unpacker_free(self->unpacker);
    request_clear(&self->request);
    *self = (struct copy_transfer){0};
}

/* Copies prefer a local disk, while the cache of shipped files is in the home directory. */
bool transfer_follows_another(struct copy_transfer *self, const struct kept_copy *kept,
                              const struct directory_message *request, const char *run)
{
    if (!request->may_defer || self->request.bytes < LEAST_SHARED ||
        self->request.bytes > kept->limit)
        return false;
    struct bytes answer = request_answer(&self->request);
    CLEANUP_FREE char *subject =
        xasprintf("%s %s %s", run, request->sum, digest_of(answer.start, answer.size).text);
    CLEANUP_FREE char *copies = path_from(kept->cache, "copies");

    if (sharing_join(&self->beside_copies, copies, subject))
        return true;
    CLEANUP_FREE char *cache = cache_open(request->cache, &(struct error){0});
    CLEANUP_FREE char *trees = cache ? cache_tree_path(cache, "") : NULL;

    return trees && sharing_join(&self->beside_trees, trees, subject);
}

/* The files that were replaced meanwhile still serve as bases: their kept blocks are the same. */
enum replay_state transfer_replay(struct copy_transfer *self, struct error *err)
{
    struct sharing *from =
        self->beside_copies.is_follower ? &self->beside_copies : &self->beside_trees;
    char bytes[REPLAY_BYTES];
    /* Kept blocks take next to no room, so a short piece may stand for gigabytes. */
    size_t size = self->request.base_count ? DELTA_REPLAY_BYTES : sizeof bytes;
    struct bytes piece = {bytes, sharing_read(from, bytes, size)};

    if (unpacker_take(self->unpacker, piece, piece.size == 0, err) == 0 &&
        (piece.size || !request_spoiled_again(&self->request)))
        return piece.size ? REPLAY_GOES_ON : REPLAY_DONE;
    stop_sharing(self);
    return transfer_begin(self, self->copy, err) < 0 ? REPLAY_FAILED : REPLAY_FELL_SHORT;
}
