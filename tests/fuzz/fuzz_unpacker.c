/* The input is a byte for the size of the pieces, a byte of options, and a stream of files before
 * its compression. */
#include <stdint.h>
#include <string.h>
#include <sys/param.h>
#include <zstd.h>

#include "ship/archive/unpacker.h"
#include "tests/fuzz/scratch.h"
#include "util/os/clock.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum {
    LONGEST_STREAM = 3000,       /* so that no path in the directory is too long to be removed */
    PADDING = (256 << 10) - 100, /* what follows such a file crosses the unpacker's buffer's end */
    WITH_PADDING = 1,
    WITHOUT_END = 2,
    WITH_BAD_END = 4,
};

struct unpacking {
    const char *root;
    struct bytes rest; /* of the stream, from the next entry on */
    struct unpacker *unpacker;
    int files;
    long long bytes;
};

static void check_file(const char *path, const struct file_entry *entry, const char *content)
{
    char *found = xmalloc((size_t)entry->size + 1);
    int fd = open(path, O_RDONLY | O_NOFOLLOW);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0 ||
        (status.st_mode & ALLPERMS) != (entry->mode | S_IRUSR) ||
        read(fd, found, (size_t)entry->size + 1) != entry->size ||
        memcmp(found, content, (size_t)entry->size) != 0)
        abort();
    close(fd);
    free(found);
}

/* Entries are made in the stream's order, and as it has them. */
static void on_made(void *owner, const struct file_entry *made)
{
    struct unpacking *self = owner;
    struct file_entry entry;
    long size = entry_decode(self->rest, &entry);

    if (size <= 0 || strcmp(entry.path, made->path) != 0 ||
        entry.size > (long long)self->rest.size - size)
        abort();
    const char *content = self->rest.start + size;
    char *path = xasprintf("%s/%s", self->root, entry.path);

    if (entry.hash.text[0] && !(entry.flags & FILE_MAY_CHANGE) &&
        strcmp(entry.hash.text, digest_of(content, (size_t)entry.size).text) != 0)
        abort();
    if (entry.type == TYPE_FILE)
        check_file(path, &entry, content);
    self->files += entry.type != TYPE_DIRECTORY;
    self->bytes += entry.size;
    self->rest = (struct bytes){content + entry.size, self->rest.size - size - entry.size};
    free(path);
}

/* Each piece is flushed, or the unpacker would see nothing until the last. */
static int unpack_in_pieces(struct unpacker *unpacker, struct bytes stream, size_t first,
                            size_t step, int options)
{
    static ZSTD_CCtx *zstd;
    static char packed[ZSTD_COMPRESSBOUND(PADDING + LONGEST_STREAM)];
    struct error err;
    int result = 0;

    zstd = zstd ? zstd : must_have(ZSTD_createCCtx());
    ZSTD_CCtx_reset(zstd, ZSTD_reset_session_only);
    ZSTD_CCtx_setParameter(zstd, ZSTD_c_compressionLevel, 1);
    for (size_t from = 0, to = first; result == 0; from = to, to += step) {
        bool is_last = to >= stream.size;
        ZSTD_inBuffer input = {stream.start, MIN(to, stream.size), from};
        ZSTD_outBuffer output = {packed, sizeof packed - 1, 0};

        if (ZSTD_compressStream2(zstd, &output, &input,
                                 is_last && !(options & WITHOUT_END) ? ZSTD_e_end : ZSTD_e_flush))
            abort();
        if (is_last && (options & WITH_BAD_END))
            packed[output.pos++] = 0;
        result = unpacker_take(unpacker, (struct bytes){packed, output.pos}, is_last, &err);
        if (is_last)
            break;
    }
    return result;
}

static bool is_outside(void *root, const char *source, struct stat *status)
{
    (void)status;
    return strcmp(source, root) != 0;
}

static char *describe_outside(const char *scratch, const char *root)
{
    struct manifest found = {0};
    struct error err;
    struct text text;

    if (manifest_add_contents(&found, "", scratch, is_outside, (char *)root, &err) < 0)
        abort();
    text_open(&text);
    for (const struct file_entry *at = found.entries; at < found.entries + found.count; at++)
        fprintf(text.file, "%s %o %lld\n", at->path, at->mode, nanoseconds_of(at->stamp.ctime));
    manifest_clear(&found);
    return text_close(&text);
}

/* All that was made lies inside, wherever its name might have led, and nothing else does. */
static void check_inside(const struct unpacking *self)
{
    struct manifest found = {0};
    struct error err;
    int files = 0;

    if (manifest_add_contents(&found, "", self->root, NULL, NULL, &err) < 0)
        abort();
    for (int i = 0; i < found.count; i++)
        files += found.entries[i].type != TYPE_DIRECTORY;
    if (files != self->files || found.bytes != self->bytes)
        abort();
    manifest_clear(&found);
}

static struct bytes make_stream(struct bytes given, bool is_padded)
{
    static const char zeros[PADDING];
    struct text text;

    text_open(&text);
    if (is_padded) {
        entry_encode(text.file, &(struct file_entry){TYPE_FILE, .size = PADDING, .path = "padding",
                                                     .target = ""});
        fwrite(zeros, 1, PADDING, text.file);
    }
    fwrite(given.start, 1, given.size, text.file);
    text_close(&text);
    return (struct bytes){text.bytes, text.size};
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2 || size > LONGEST_STREAM)
        return 0;
    bool is_padded = data[1] & WITH_PADDING;
    struct bytes stream = make_stream((struct bytes){(const char *)data + 2, size - 2}, is_padded);
    char *scratch = scratch_make(), *root = path_from(scratch, "up/in");
    struct unpacking self = {.root = root, .rest = stream};
    struct error err;

    if (!scratch_write(scratch, "up/out", (struct bytes){"kept", 4}) || mkdir(root, 0700) < 0 ||
        !(self.unpacker =
              unpacker_create(root, (struct unpacker_handler){&self, .made = on_made}, &err)))
        abort();
    char *before = describe_outside(scratch, root);
    size_t step = data[0] + 1U;
    int result = unpack_in_pieces(self.unpacker, stream, is_padded ? PADDING + 4 * step : step,
                                  step, data[1]);
    long long bytes = unpacker_bytes(self.unpacker);

    unpacker_free(self.unpacker);
    char *after = describe_outside(scratch, root);

    if (strcmp(before, after) != 0 || (result == 0 && (self.rest.size || bytes != self.bytes ||
                                                       (data[1] & (WITHOUT_END | WITH_BAD_END)))))
        abort();
    check_inside(&self);
    free(after);
    free(before);
    free(root);
    free((char *)stream.start);
    scratch_remove(scratch);
    return 0;
}
