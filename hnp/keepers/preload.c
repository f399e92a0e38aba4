#include "hnp/keepers/preload.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "hnp/keepers/keeper_ref.h"
#include "util/path.h"

static const double QUIET_SECONDS = 5;

enum {
    PIECE_SIZE = 1 << 20
};

void preloads_clear(struct preloads *preloads)
{
    strv_clear(&preloads->paths);
    table_clear(&preloads->problems, free);
    free(preloads->load.path);
}

static int start_load(struct preloads *preloads, struct context *context,
                      struct file_request request, struct error *err)
{
    request.id = context_next_id(context);
    if (context->io.load_file(context->io.owner, &request, err) < 0)
        return -1;
    free(preloads->load.path);
    preloads->load.id = request.id;
    preloads->load.path = xstrdup(request.path);
    preloads->load.offset = request.offset;
    preloads->load.since = context->now;
    context_is_due(context, context->now + QUIET_SECONDS);
    return 0;
}

static bool is_loading(struct preloads *preloads, struct keeper_set *keepers,
                       struct context *context)
{
    if (preloads->load.id && context_is_due(context, preloads->load.since + QUIET_SECONDS)) {
        client_say(keepers->client, "still waiting to read %s", preloads->load.path);
        preloads->load.since = INFINITY;
    }
    return preloads->load.id;
}

/* Where a keeper on this host would find the program, or else the next place to try. The caller
 * frees the path. */
static char *locate(const struct preloads *preloads, const struct run_spec *spec,
                    const char *program)
{
    const char *search = env_get(&spec->inherited, "PATH");
    struct strv folders = {0};
    char *path = NULL;

    strv_split(&folders, search && !strchr(program, '/') ? search : "", ":");
    for (int i = 0; path == NULL && i < folders.count; i++) {
        path = xasprintf("%s/%s", folders.items[i], program);
        const char *problem = table_get(&preloads->problems, path);
        if (path[0] != '/' || (problem && problem[0])) {
            free(path);
            path = NULL;
        }
    }
    strv_clear(&folders);
    return path ? path : path_from(spec->cwd, program);
}

static int add_file(struct preloads *preloads, struct context *context, const char *path,
                    struct error *err)
{
    const char *problem = table_get(&preloads->problems, path);
    struct strv *paths = &preloads->paths;

    if (preloads->load.id || strv_has(paths, path))
        return 0;
    if (problem == NULL)
        return start_load(preloads, context, (struct file_request){path, .size = 1}, err);
    if (problem[0])
        return fail(err, "nothing to preload: %s", problem);
    for (int i = 0; i < paths->count; i++)
        if (strcmp(basename(paths->items[i]), basename(path)) == 0)
            return fail(err, "%s and %s would be preloaded under one name; rename one",
                        paths->items[i], path);
    strv_add(paths, path);
    return 0;
}

int preloads_list(struct preloads *preloads, struct keeper_set *keepers, struct context *context,
                  struct error *err)
{
    const struct run_spec *spec = keepers->spec;
    int result = 0;

    if (is_loading(preloads, keepers, context))
        return 0;
    for (int i = preloads->paths.count;
         result == 0 && !preloads->load.id && i < spec->preload_files.count; i++)
        result = add_file(preloads, context, spec->preload_files.items[i], err);
    for (int i = 0; result == 0 && spec->preload_binary && i < spec->program_count; i++) {
        char *path = locate(preloads, spec, spec->programs[i].argv.items[0]);

        result = add_file(preloads, context, path, err);
        free(path);
    }
    preloads->is_listed = result == 0 && preloads->load.id == 0;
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

bool preload_is_done(const struct preloads *preloads, const struct keeper_ref *keeper)
{
    return !keeper->transfer.awaited && keeper->transfer.file == preloads->paths.count;
}

/* NULL unless the keeper is ready for a piece. */
static const char *wanted_path(const struct preloads *preloads, const struct keeper_ref *keeper)
{
    if (keeper->ending || keeper->transfer.awaited || preload_is_done(preloads, keeper))
        return NULL;
    return preloads->paths.items[keeper->transfer.file];
}

int preloads_advance(struct preloads *preloads, struct keeper_set *keepers, struct context *context,
                     struct error *err)
{
    if (preloads->paths.count == 0 || is_loading(preloads, keepers, context))
        return 0;
    EACH_KEEPER (keeper, keepers) {
        struct file_request request = {wanted_path(preloads, keeper), 0, keeper->transfer.offset,
                                       PIECE_SIZE};

        if (request.path)
            return start_load(preloads, context, request, err);
    }
    return 0;
}

static void send_piece(struct keeper_ref *keeper, const char *path,
                       const struct file_content *content)
{
    struct transfer *transfer = &keeper->transfer;
    bool is_last = content->bytes.size < PIECE_SIZE;

    transfer->awaited = context_next_id(keeper->host->context);
    keeper_ref_send(keeper, &(struct message){.type = MSG_FILE,
                                              .id = transfer->awaited,
                                              .data = content->bytes,
                                              .file = {basename(path), content->mode}});
    transfer->file += is_last;
    transfer->offset = is_last ? 0 : transfer->offset + PIECE_SIZE;
}

int preloads_take_file(struct preloads *preloads, struct keeper_set *keepers,
                       const struct file_content *content, const struct error *err)
{
    preloads->load.id = 0;
    if (!preloads->is_listed) {
        table_put(&preloads->problems, preloads->load.path, xstrdup(content ? "" : err->text));
        return 0;
    }
    if (content == NULL)
        return -1;
    EACH_KEEPER (keeper, keepers) {
        const char *path = wanted_path(preloads, keeper);

        if (path && !strcmp(path, preloads->load.path) &&
            keeper->transfer.offset == preloads->load.offset)
            send_piece(keeper, path, content);
    }
    return 0;
}

int preload_take_reply(struct keeper_ref *keeper, const struct reply_message *reply,
                       struct error *err)
{
    keeper->transfer.awaited = 0;
    if (reply->status != REPLY_OK)
        return fail(err, "%s", reply->text ? reply->text : "its keeper refused the file");
    return 0;
}
