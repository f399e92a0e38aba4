#include "ship/archive/pack_file.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>
#include <zstd.h>

#include "ship/archive/packer.h"
#include "util/alloc.h"

static void write_piece(struct pack_file *self)
{
    for (size_t done = 0; self->error == 0 && done < self->size;) {
        ssize_t size = write(self->fd, self->piece + done, self->size - done);

        if (size < 0)
            self->error = errno;
        done += size < 0 ? 0 : (size_t)size;
    }
    self->size = 0;
}

static void compress(struct pack_file *self, ZSTD_inBuffer input, ZSTD_EndDirective directive)
{
    if (self->zstd == NULL) {
        self->zstd = must_have(ZSTD_createCCtx());
        self->piece = xmalloc(PIECE_BYTES);
        ZSTD_CCtx_setParameter(self->zstd, ZSTD_c_windowLog, PACK_WINDOW_LOG);
    }
    for (bool is_done = false; !is_done && self->error == 0;) {
        ZSTD_outBuffer output = {self->piece, PIECE_BYTES, self->size};
        size_t left = ZSTD_compressStream2(self->zstd, &output, &input, directive);

        if (ZSTD_isError(left))
            out_of_memory();
        self->size = output.pos;
        is_done = directive == ZSTD_e_end ? left == 0 : input.pos == input.size;
        if (output.pos == output.size || directive == ZSTD_e_end)
            write_piece(self);
    }
}

void pack_file_add(struct pack_file *self, const void *bytes, size_t size)
{
    compress(self, (ZSTD_inBuffer){bytes, size, 0}, ZSTD_e_continue);
}

void pack_file_add_entry(struct pack_file *self, const struct file_entry *entry)
{
    struct text text;

    entry_encode(text_open(&text), entry);
    text_close(&text);
    pack_file_add(self, text.bytes, text.size);
    free(text.bytes);
}

void pack_file_end(struct pack_file *self)
{
    compress(self, (ZSTD_inBuffer){0}, ZSTD_e_end);
}

void pack_file_clear(struct pack_file *self)
{
    ZSTD_freeCCtx(self->zstd);
    free(self->piece);
    *self = (struct pack_file){.fd = self->fd};
}
