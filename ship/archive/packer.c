#include "ship/archive/packer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <zstd.h>

#include "util/alloc.h"

enum {
    READ_BYTES = LARGEST_BLOCK,
    MOST_CONTENT = 8 << 20,
    MOST_UNPACKED = 1 << 28
};

struct packer {
    const struct manifest *manifest;
    char *wanted;
    const char *bases;     /* the second bitmap in `wanted`, or NULL */
    const char *next_sums; /* likewise: those of the next entry that has a base */
    const char *sums;      /* of the next block of `current`; NULL if that is sent whole */
    ZSTD_CCtx *zstd;
    int next;
    struct file_entry current;
    int fd; /* of `current`, while it has content left; else -1 */
    long long offset, content;
    char *buffer;
    ZSTD_inBuffer input;
    bool is_flushing;
};

struct packer *packer_create(const struct manifest *manifest, struct bytes wanted)
{
    struct packer *self = xmalloc(sizeof *self);
    size_t bits = bitmap_size(manifest->count);

    *self = (struct packer){manifest, xmemdup(wanted.start, wanted.size),
                            .zstd = must_have(ZSTD_createCCtx()), .fd = -1};
    if (wanted.size > bits) {
        self->bases = self->wanted + bits;
        self->next_sums = self->bases + bits;
    }
    ZSTD_CCtx_setParameter(self->zstd, ZSTD_c_windowLog, PACK_WINDOW_LOG);
    return self;
}

void packer_free(struct packer *self)
{
    if (self == NULL)
        return;
    if (self->fd >= 0)
        close(self->fd);
    free(self->wanted);
    ZSTD_freeCCtx(self->zstd);
    free(self->buffer);
    free(self);
}

static void set_input(struct packer *self, char *bytes, size_t size)
{
    free(self->buffer);
    self->buffer = bytes;
    self->input = (ZSTD_inBuffer){bytes, size, 0};
}

/* The receiver needs the hash to prove what it puts together. */
static void write_entry(struct packer *self, FILE *out)
{
    const struct file_entry *listed = &self->manifest->entries[self->next - 1];
    struct file_entry *entry = &self->current;

    if (!entry->hash.text[0] || entry->size != listed->size)
        self->sums = NULL;
    entry->flags |= self->sums ? FILE_IS_DELTA : 0;
    entry_encode(out, entry);
}

/* `content` begins at a block. */
static void write_content(struct packer *self, FILE *out, struct bytes content)
{
    size_t step = self->sums ? (size_t)block_size(self->current.size) : content.size;

    for (size_t at = 0; at < content.size; at += step) {
        size_t size = MIN(step, content.size - at);
        bool is_kept = false;

        if (self->sums) {
            struct short_digest sum = short_digest_of(content.start + at, size);

            is_kept = memcmp(&sum, self->sums, sizeof sum) == 0;
            self->sums += sizeof sum;
            fputc(is_kept ? BLOCK_KEPT : BLOCK_SENT, out);
        }
        if (!is_kept)
            fwrite(content.start + at, 1, size, out);
    }
}

/* Describes the file as it is now. A short one is read before its size is stated, so that it may be
 * rewritten at any moment. */
static int begin_changing_file(struct packer *self, FILE *out, struct error *err)
{
    struct file_entry *entry = &self->current;
    char *source = entry->source;
    struct stat status;
    int fd = entry_open(entry, err);

    if (fd < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : -1;
    bool is_file = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    CLEANUP_FREE char *start = xmalloc(READ_BYTES);
    ssize_t got = is_file ? read(fd, start, READ_BYTES) : 0;

    if (got < 0)
        error_set(err, "cannot read %s: %m", source);
    if (is_file && got >= 0) {
        bool keeps_hash = got == READ_BYTES && file_stamp_equals(entry->stamp, file_stamp(&status));
        struct digest hash = keeps_hash                       ? entry->hash
                             : self->sums && got < READ_BYTES ? digest_of(start, (size_t)got)
                                                              : (struct digest){""};

        *entry = entry_from_status(entry->path, "", &status);
        entry->hash = hash;
        entry->source = source;
        entry->flags |= FILE_MAY_CHANGE;
        entry->size = got < READ_BYTES ? got : MAX(entry->size, got);
        write_entry(self, out);
        write_content(self, out, (struct bytes){start, (size_t)got});
        self->content += self->offset = got;
    }
    if (got == READ_BYTES && entry->size > got)
        self->fd = fd;
    else
        close(fd);
    return got < 0 ? -1 : 0;
}

static int begin_fixed_entry(struct packer *self, FILE *out, struct error *err)
{
    write_entry(self, out);
    self->offset = 0;
    return self->current.size && (self->fd = entry_open(&self->current, err)) < 0 ? -1 : 0;
}

static int begin_entry(struct packer *self, struct error *err)
{
    struct text text;

    if (!bitmap_has(self->wanted, self->next++))
        return 0;
    self->current = self->manifest->entries[self->next - 1];
    self->sums = self->bases && bitmap_has(self->bases, self->next - 1) ? self->next_sums : NULL;
    if (self->sums)
        self->next_sums += block_sums_size(self->current.size);
    int result = (self->current.flags & FILE_MAY_CHANGE ? begin_changing_file : begin_fixed_entry)(
        self, text_open(&text), err);

    text_close(&text);
    set_input(self, text.bytes, text.size);
    return result;
}

static void drop_kept_blocks(struct packer *self)
{
    struct text text;

    write_content(self, text_open(&text), (struct bytes){self->buffer, self->input.size});
    text_close(&text);
    set_input(self, text.bytes, text.size);
}

/* A file's last bytes go out only if it has not changed. */
static int read_content(struct packer *self, struct error *err)
{
    const struct file_entry *entry = &self->current;
    char *bytes = xmalloc(READ_BYTES);
    long got = entry_read(entry, self->fd, self->offset, bytes, READ_BYTES, err);
    int fd = self->fd;

    set_input(self, bytes, got > 0 ? (size_t)got : 0);
    if (got < 0)
        return -1;
    self->offset += got;
    self->content += got;
    if (self->sums && got < READ_BYTES && self->offset < entry->size)
        return fail(err, "%s changed while it was being sent; try again", entry->source);
    if (self->sums)
        drop_kept_blocks(self);
    if (self->offset < entry->size)
        return 0;
    self->fd = -1;
    return entry_close(entry, fd, err);
}

/* Returns how many bytes zstd still holds back. */
static size_t compress(struct packer *self, ZSTD_outBuffer *output, ZSTD_EndDirective directive)
{
    size_t left = ZSTD_compressStream2(self->zstd, output, &self->input, directive);

    if (ZSTD_isError(left))
        out_of_memory();
    return left;
}

/* A short piece is flushed, or the receiver would get gigabytes of kept blocks all at once. */
int packer_next(struct packer *self, struct piece *piece, struct error *err)
{
    ZSTD_outBuffer output = {xmalloc(PIECE_BYTES), PIECE_BYTES, 0};
    long long limit = self->content + MOST_CONTENT;
    bool is_last = false;

    if (self->is_flushing)
        self->is_flushing = compress(self, &output, ZSTD_e_flush) > 0;
    while (output.pos < output.size && !is_last && self->content < limit) {
        bool is_drained = self->input.pos == self->input.size;
        bool is_ending = is_drained && self->fd < 0 && self->next == self->manifest->count;

        if (is_drained && !is_ending &&
            (self->fd < 0 ? begin_entry : read_content)(self, err) < 0) {
            free(output.dst);
            return -1;
        }
        is_last =
            compress(self, &output, is_ending ? ZSTD_e_end : ZSTD_e_continue) == 0 && is_ending;
    }
    if (self->content >= limit)
        self->is_flushing = compress(self, &output, ZSTD_e_flush) > 0;
    *piece = (struct piece){output.dst, output.pos, self->content, is_last};
    return 0;
}

struct bytes pack_bytes(struct bytes bytes)
{
    size_t room = ZSTD_compressBound(bytes.size);
    char *packed = xmalloc(room);
    size_t size = ZSTD_compress(packed, room, bytes.start, bytes.size, 1);

    if (ZSTD_isError(size))
        out_of_memory();
    return (struct bytes){packed, size};
}

struct bytes unpack_bytes(struct bytes packed)
{
    unsigned long long size = ZSTD_getFrameContentSize(packed.start, packed.size);
    char *bytes = size < MOST_UNPACKED ? xmalloc(size + 1) : NULL;

    if (bytes && ZSTD_decompress(bytes, size, packed.start, packed.size) == size)
        return (struct bytes){bytes, size};
    free(bytes);
    return (struct bytes){0};
}
