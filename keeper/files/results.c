#include "keeper/files/results.h"

#include <stdlib.h>
#include <unistd.h>

#include "ship/archive/packer.h"
#include "util/alloc.h"

enum {
    PIECES_IN_FLIGHT = 8
};

struct results {
    struct local_run *run;
    struct packer *packer;
    int in_flight;
    bool has_sent_last, is_settled;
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

/* Directories come of themselves, with what is in them. */
static int list_results(struct run_files *files, struct manifest *results, struct error *err)
{
    struct manifest all = {0};
    int result = manifest_add_contents(&all, "", files->work.path, is_wanted, files, err);

    for (int i = 0; i < all.count; i++)
        if (all.entries[i].type != TYPE_DIRECTORY)
            manifest_add_copy(results, &all.entries[i]);
    manifest_clear(&all);
    return result;
}

bool results_exist(struct run_files *files)
{
    struct manifest manifest = {0};
    struct error ignored;
    bool exist = list_results(files, &manifest, &ignored) < 0 || manifest.count > 0;

    manifest_clear(&manifest);
    return exist;
}

static void give_up(struct results *self, const char *why)
{
    uplink_send(self->run->uplink, &(struct message){.type = MSG_FILE, .file.problem = why});
    self->is_settled = true;
}

static void send_pieces(struct results *self)
{
    struct piece piece;
    struct error err;

    while (!self->is_settled && !self->has_sent_last && self->in_flight < PIECES_IN_FLIGHT) {
        if (packer_next(self->packer, &piece, &err) < 0) {
            give_up(self, err.text);
            return;
        }
        uplink_send(self->run->uplink, &(struct message){.type = MSG_FILE,
                                                         .data = {piece.bytes, piece.size},
                                                         .file.is_last = piece.is_last});
        free(piece.bytes);
        self->has_sent_last = piece.is_last;
        self->in_flight++;
    }
}

static void on_reply(void *owner, const struct message *reply)
{
    struct results *self = owner;

    self->is_settled |= reply->reply.status != REPLY_OK;
    send_pieces(self);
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
    struct message request = {.type = MSG_RESULTS, .results = {(int)(manifest.bytes >> 20)}};
    struct results *self =
        xmemdup(&(struct results){run, .packer = packer_create(&manifest)}, sizeof *self);

    uplink_ask(run->uplink, &request, on_reply, self);
    if (result < 0)
        give_up(self, err.text);
    return self;
}

void results_take_stored(struct results *self, const struct file_message *stored)
{
    self->is_settled |= stored->problem != NULL;
    if (!self->is_settled && --self->in_flight == 0 && self->has_sent_last) {
        run_files_release_results(self->run->files);
        self->is_settled = true;
    }
    send_pieces(self);
}

bool results_are_settled(const struct results *self)
{
    return self->is_settled;
}

void results_free(struct results *self)
{
    if (self == NULL)
        return;
    uplink_cancel(self->run->uplink, self);
    packer_free(self->packer);
    free(self);
}
