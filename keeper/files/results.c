#include "keeper/files/results.h"

#include <stdlib.h>
#include <unistd.h>

#include "ship/archive/packer.h"
#include "util/alloc.h"
#include "util/status.h"

struct results {
    struct local_run *run;
    struct packer *packer;
    struct stream stream;
};

/* A rank may have left a file or directory that even its owner cannot read. */
static bool is_wanted(void *files, const char *path, const struct stat *status)
{
    mode_t needed = S_ISDIR(status->st_mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
    bool wanted = S_ISDIR(status->st_mode) || run_files_is_result(files, path, status);

    if (wanted && (status->st_mode & needed) != needed)
        chmod(path, status->st_mode | needed);
    return wanted;
}

/* Lists no directories: the receiver creates them from the paths of the files. */
static int list_results(struct run_files *files, struct manifest *results, struct error *err)
{
    CLEANUP(manifest_clear) struct manifest all = {0};
    int result = manifest_add_contents(&all, "", files->work.path, is_wanted, files, err);

    for (int i = 0; i < all.count; i++)
        if (all.entries[i].type != TYPE_DIRECTORY)
            manifest_add_copy(results, &all.entries[i]);
    return result;
}

bool results_exist(struct run_files *files)
{
    CLEANUP(manifest_clear) struct manifest manifest = {0};
    struct error ignored;

    return list_results(files, &manifest, &ignored) < 0 || manifest.count > 0;
}

/* The HNP gives credit when it is this host's turn, and closes with 0 once all is on its disk. */
static void on_packet(void *owner, const struct packet *packet)
{
    struct results *self = owner;
    struct piece piece;
    struct error err;

    if (packet->type == PACKET_CLOSE && packet->value == 0 && self->stream.sent_end)
        run_files_release_results(self->run->files);
    while (stream_room(&self->stream)) {
        if (packer_next(self->packer, &piece, &err) < 0) {
            stream_close(&self->stream, STATUS_FAILED, err.text);
            return;
        }
        stream_write(&self->stream, (struct bytes){piece.bytes, piece.size});
        free(piece.bytes);
        if (piece.is_last)
            stream_end(&self->stream);
    }
}

struct results *results_begin(struct local_run *run)
{
    struct manifest manifest = {0};
    struct error err;

    if (!run->files->keeps_results || !run->files->work.made ||
        access(run->files->work.path, F_OK) < 0)
        return NULL;
    int result = list_results(run->files, &manifest, &err);

    if (result == 0 && manifest.count == 0) {
        run_files_release_results(run->files);
        return NULL;
    }
    struct packet open = {PACKET_OPEN, .value = (uint32_t)(manifest.bytes >> 20)};
    struct results *self =
        xmemdup(&(struct results){run, .packer = packer_create(&manifest)}, sizeof *self);

    stream_open(&self->stream, &run->uplink->hnp, piece_stream_terms(0, 0), on_packet, self);
    stream_send(&self->stream, open);
    if (result < 0)
        stream_close(&self->stream, STATUS_FAILED, err.text);
    return self;
}

bool results_are_settled(const struct results *self)
{
    return !stream_is_open(&self->stream);
}

void results_free(struct results *self)
{
    if (self == NULL)
        return;
    stream_drop(&self->stream);
    packer_free(self->packer);
    free(self);
}
