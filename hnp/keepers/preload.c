#include "hnp/keepers/preload.h"

#include <stdlib.h>
#include <string.h>

#include "hnp/keepers/keeper_ref.h"
#include "util/path.h"

enum {
    PIECE_SIZE = 1 << 20
};

static int check_readable(const struct context *context, const char *path, struct error *err)
{
    char byte;

    return context->io.read_file(path, &(struct file_piece){.bytes = &byte, .size = 1}, err);
}

static int add_file(const struct context *context, struct strv *paths, const char *path,
                    struct error *err)
{
    if (check_readable(context, path, err) < 0)
        return fail(err, "nothing to preload: %s", err->text);
    if (strv_has(paths, path))
        return 0;
    for (int i = 0; i < paths->count; i++)
        if (strcmp(basename(paths->items[i]), basename(path)) == 0)
            return fail(err, "%s and %s would be preloaded under one name; rename one",
                        paths->items[i], path);
    strv_add(paths, path);
    return 0;
}

/* Where a keeper on this host would find the program. The caller frees the path. */
static char *locate(const struct context *context, const struct run_spec *spec, const char *program)
{
    const char *search = env_get(&spec->inherited, "PATH");
    struct strv folders = {0};
    struct error ignored;
    char *path = NULL;

    strv_split(&folders, search && !strchr(program, '/') ? search : "", ":");
    for (int i = 0; path == NULL && i < folders.count; i++) {
        path = xasprintf("%s/%s", folders.items[i], program);
        if (path[0] != '/' || check_readable(context, path, &ignored) < 0) {
            free(path);
            path = NULL;
        }
    }
    strv_clear(&folders);
    return path ? path : path_from(spec->cwd, program);
}

int preload_list(const struct context *context, const struct run_spec *spec, struct strv *paths,
                 struct error *err)
{
    int result = 0;

    for (int i = 0; result == 0 && i < spec->preload_files.count; i++)
        result = add_file(context, paths, spec->preload_files.items[i], err);
    for (int i = 0; result == 0 && spec->preload_binary && i < spec->program_count; i++) {
        char *path = locate(context, spec, spec->programs[i].argv.items[0]);

        result = add_file(context, paths, path, err);
        free(path);
    }
    return result;
}

void preload_rename(const struct run_spec *spec, struct strv *argv)
{
    for (int i = 0; spec->preload_binary && i < spec->program_count; i++) {
        if (strcmp(spec->programs[i].argv.items[0], argv->items[0]) == 0) {
            char *name = xstrdup(basename(argv->items[0]));

            free(argv->items[0]);
            argv->items[0] = name;
            return;
        }
    }
}

int preload_send(struct keeper_ref *keeper, const struct strv *paths, struct error *err)
{
    struct context *context = keeper->host->context;
    struct transfer *transfer = &keeper->transfer;

    if (transfer->awaited || transfer->file == paths->count)
        return 0;
    const char *path = paths->items[transfer->file];
    struct file_piece piece = {xmalloc(PIECE_SIZE), PIECE_SIZE, transfer->offset, 0};
    int result = context->io.read_file(path, &piece, err);
    if (result == 0) {
        transfer->awaited = context_next_id(context);
        keeper_ref_send(keeper, &(struct message){.type = MSG_FILE,
                                                  .id = transfer->awaited,
                                                  .data = {piece.bytes, piece.size},
                                                  .file = {basename(path), piece.mode}});
        transfer->file += piece.size < PIECE_SIZE;
        transfer->offset = piece.size < PIECE_SIZE ? 0 : transfer->offset + PIECE_SIZE;
    }
    free(piece.bytes);
    return result;
}

int preload_take_reply(struct keeper_ref *keeper, const struct strv *paths,
                       const struct reply_message *reply, struct error *err)
{
    keeper->transfer.awaited = 0;
    if (reply->status != REPLY_OK)
        return fail(err, "%s", reply->text ? reply->text : "its keeper refused the file");
    return preload_send(keeper, paths, err);
}
