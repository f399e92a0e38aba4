#include "ship/archive/unpacker.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <zstd.h>

#include "ship/archive/packer.h"
#include "ship/archive/writer.h"
#include "util/alloc.h"

enum {
    BUFFER_BYTES = 256 << 10
};

struct unpacker {
    struct writer writer;
    struct unpacker_handler handler;
    ZSTD_DCtx *zstd;
    size_t wanted;           /* as zstd last said: 0 only at the end of its frame */
    struct manifest current; /* the entry whose content is coming, if any */
    long long missing;
    struct bases *bases;
    int base;        /* the descriptor of that of `current`, or -1 */
    long block_left; /* of a delta: the bytes of a sent block that have yet to come */
    struct digester *digester;
    long long bytes;
    bool takes_only_files;
    size_t held; /* the start of an entry, at the buffer's own */
    char buffer[BUFFER_BYTES];
};

struct unpacker *unpacker_create(const char *root, struct unpacker_handler handler,
                                 struct error *err)
{
    struct unpacker *self = xcalloc(1, sizeof *self);

    self->handler = handler;
    self->wanted = 1;
    self->base = -1;
    self->zstd = must_have(ZSTD_createDCtx());
    ZSTD_DCtx_setParameter(self->zstd, ZSTD_d_windowLogMax, PACK_WINDOW_LOG);
    if (writer_open(&self->writer, root, err) < 0) {
        unpacker_free(self);
        return NULL;
    }
    self->writer.replaces = handler.may_replace != NULL;
    return self;
}

static void close_base(struct unpacker *self)
{
    if (self->base >= 0)
        close(self->base);
    self->base = -1;
}

void unpacker_free(struct unpacker *self)
{
    if (self == NULL)
        return;
    if (self->digester)
        digester_end(self->digester);
    close_base(self);
    writer_close(&self->writer);
    manifest_clear(&self->current);
    ZSTD_freeDCtx(self->zstd);
    free(self);
}

void unpacker_take_only_files(struct unpacker *self)
{
    self->takes_only_files = true;
}

void unpacker_set_bases(struct unpacker *self, struct bases *bases)
{
    self->bases = bases;
}

static int end_entry(struct unpacker *self, struct error *err)
{
    const struct unpacker_handler *handler = &self->handler;
    struct file_entry *entry = self->current.entries;
    struct digest hash = self->digester ? digester_end(self->digester) : entry->hash;
    bool would_replace = self->writer.name && strcmp(self->writer.name, basename(entry->path)) != 0;
    bool is_wrong = entry->hash.text[0] && strcmp(hash.text, entry->hash.text) != 0;
    bool is_spoiled = is_wrong && (entry->flags & FILE_IS_DELTA);

    self->digester = NULL;
    close_base(self);
    entry->hash = hash;
    if (is_spoiled)
        table_put(&self->bases->spoiled, entry->path, self->bases);
    if (is_spoiled || (would_replace && !handler->may_replace(handler->owner, entry)))
        writer_discard(&self->writer);
    else if (is_wrong)
        return fail(err, "/%s changed while it was being sent; try again", entry->path);
    else if (writer_end(&self->writer, entry, err) < 0)
        return -1;
    else if (handler->made)
        handler->made(handler->owner, entry);
    manifest_clear(&self->current);
    return 0;
}

/* Ranks may have removed the base. Its blocks then read as zeros, which the file's hash tells. */
static int open_base(struct unpacker *self, const struct file_entry *entry, struct error *err)
{
    const char *path = self->bases ? table_get(&self->bases->paths, entry->path) : NULL;

    if (path == NULL || !entry->hash.text[0])
        return fail(err, "the stream of files is damaged");
    self->base = openat(self->bases->root, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return 0;
}

/* These return how many bytes they have used. */
static long take_entry(struct unpacker *self, struct bytes bytes, struct error *err)
{
    struct file_entry entry;
    long size = entry_decode(bytes, &entry);

    if (size <= 0 || entry.type == TYPE_NONE ||
        (self->takes_only_files && (entry.type != TYPE_FILE || strchr(entry.path, '/'))))
        return size ? fail(err, "the stream of files is damaged") : 0;
    if ((entry.flags & FILE_IS_DELTA) && open_base(self, &entry, err) < 0)
        return -1;
    /* The sender of a file that may change has made sure that it did not, if it states a hash. */
    bool is_proven = (entry.flags & (FILE_MAY_CHANGE | FILE_IS_DELTA)) == FILE_MAY_CHANGE;
    bool needs_hash =
        entry.type == TYPE_FILE && (entry.hash.text[0] ? !is_proven : self->handler.made != NULL);

    manifest_add_copy(&self->current, &entry);
    self->missing = entry.size;
    self->digester = needs_hash ? digester_begin() : NULL;
    return writer_begin(&self->writer, &entry, err) < 0 ? -1 : size;
}

static long take_content(struct unpacker *self, struct bytes bytes, struct error *err)
{
    bytes.size = (size_t)MIN((long long)bytes.size, self->missing);
    self->missing -= (long long)bytes.size;
    self->bytes += (long long)bytes.size;
    if (self->digester)
        digester_add(self->digester, bytes.start, bytes.size);
    return writer_add(&self->writer, self->current.entries, bytes, err) < 0 ? -1 : (long)bytes.size;
}

static long take_delta(struct unpacker *self, struct bytes bytes, struct error *err)
{
    const struct file_entry *entry = self->current.entries;

    if (self->block_left) {
        bytes.size = MIN(bytes.size, (size_t)self->block_left);
        self->block_left -= (long)bytes.size;
        return take_content(self, bytes, err);
    }
    long size = (long)MIN(block_size(entry->size), self->missing);

    if (bytes.start[0] != BLOCK_KEPT) {
        self->block_left = size;
        return 1;
    }
    CLEANUP_FREE char *block = xcalloc((size_t)size, 1);

    (void)!pread(self->base, block, (size_t)size, entry->size - self->missing);
    return take_content(self, (struct bytes){block, (size_t)size}, err) < 0 ? -1 : 1;
}

static long take_next(struct unpacker *self, struct bytes bytes, struct error *err)
{
    if (self->current.count == 0)
        return take_entry(self, bytes, err);
    return (self->current.entries->flags & FILE_IS_DELTA ? take_delta : take_content)(self, bytes,
                                                                                      err);
}

static int take_buffer(struct unpacker *self, size_t size, struct error *err)
{
    struct bytes rest = {self->buffer, size};

    for (long used = 1; used > 0 && rest.size;) {
        used = take_next(self, rest, err);
        if (used < 0 || (self->current.count && self->missing == 0 && end_entry(self, err) < 0))
            return -1;
        rest = (struct bytes){rest.start + used, rest.size - (size_t)used};
    }
    memmove(self->buffer, rest.start, rest.size);
    self->held = rest.size;
    return 0;
}

int unpacker_take(struct unpacker *self, struct bytes piece, bool is_last, struct error *err)
{
    ZSTD_inBuffer input = {piece.start, piece.size, 0};
    bool is_full = false;

    while (input.pos < input.size || (is_full && self->wanted)) {
        ZSTD_outBuffer output = {self->buffer, sizeof self->buffer, self->held};

        self->wanted = ZSTD_decompressStream(self->zstd, &output, &input);
        if (ZSTD_isError(self->wanted))
            return fail(err, "the stream of files is damaged: %s", ZSTD_getErrorName(self->wanted));
        if (take_buffer(self, output.pos, err) < 0)
            return -1;
        is_full = output.pos == output.size;
    }
    if (is_last && (self->wanted || self->held || self->current.count))
        return fail(err, "the stream of files was cut off");
    if (is_last)
        cursor_leave(&self->writer.cursor);
    return 0;
}

long long unpacker_bytes(const struct unpacker *self)
{
    return self->bytes;
}
