#include "ship/archive/unpacker.h"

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
    unpacker_handler *made;
    void *owner;
    ZSTD_DCtx *zstd;
    size_t wanted;           /* as zstd last said: 0 only at the end of its frame */
    struct manifest current; /* the entry whose content is coming, if any */
    long long missing;
    struct digester *digester;
    struct unpacker_totals totals;
    size_t held; /* the start of an entry, at the buffer's own */
    char buffer[BUFFER_BYTES];
};

struct unpacker *unpacker_create(const char *root, unpacker_handler *made, void *owner,
                                 struct error *err)
{
    struct unpacker *self = xcalloc(1, sizeof *self);

    self->made = made;
    self->owner = owner;
    self->wanted = 1;
    self->zstd = must_have(ZSTD_createDCtx());
    ZSTD_DCtx_setParameter(self->zstd, ZSTD_d_windowLogMax, PACK_WINDOW_LOG);
    if (writer_open(&self->writer, root, err) == 0)
        return self;
    unpacker_free(self);
    return NULL;
}

void unpacker_free(struct unpacker *self)
{
    if (self == NULL)
        return;
    if (self->digester)
        digester_end(self->digester);
    writer_close(&self->writer);
    manifest_clear(&self->current);
    ZSTD_freeDCtx(self->zstd);
    free(self);
}

static int end_entry(struct unpacker *self, struct error *err)
{
    const struct file_entry *entry = self->current.entries;
    struct digest hash = self->digester ? digester_end(self->digester) : (struct digest){""};

    self->digester = NULL;
    if (strcmp(hash.text, entry->hash.text) != 0)
        return fail(err, "/%s changed while it was being sent; try again", entry->path);
    if (writer_end(&self->writer, entry, err) < 0)
        return -1;
    self->totals.files += entry->type != TYPE_DIRECTORY;
    if (self->made)
        self->made(self->owner, entry);
    manifest_clear(&self->current);
    return 0;
}

/* Both return how many bytes they have used. */
static long take_entry(struct unpacker *self, struct bytes bytes, struct error *err)
{
    struct file_entry entry;
    long size = entry_decode(bytes, &entry);

    if (size <= 0)
        return size < 0 ? fail(err, "the stream of files is damaged") : 0;
    manifest_add_copy(&self->current, &entry);
    self->missing = entry.size;
    self->digester = entry.hash.text[0] ? digester_begin() : NULL;
    return writer_begin(&self->writer, &entry, err) < 0 ? -1 : size;
}

static long take_content(struct unpacker *self, struct bytes bytes, struct error *err)
{
    bytes.size = (size_t)MIN((long long)bytes.size, self->missing);
    self->missing -= (long long)bytes.size;
    self->totals.bytes += (long long)bytes.size;
    if (self->digester)
        digester_add(self->digester, bytes.start, bytes.size);
    return writer_add(&self->writer, bytes, err) < 0 ? -1 : (long)bytes.size;
}

static int take_buffer(struct unpacker *self, size_t size, struct error *err)
{
    struct bytes rest = {self->buffer, size};

    for (long used = 1; used > 0 && rest.size;) {
        used = (self->current.count ? take_content : take_entry)(self, rest, err);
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
    return 0;
}

/* One call covers the files, their directories and those above, however many there are. */
int unpacker_sync(struct unpacker *self, struct error *err)
{
    return syncfs(self->writer.root_fd) < 0 ? fail(err, "cannot write %s: %m", self->writer.root)
                                            : 0;
}

struct unpacker_totals unpacker_totals(const struct unpacker *self)
{
    return (struct unpacker_totals){self->totals.files, self->writer.renamed, self->totals.bytes};
}
