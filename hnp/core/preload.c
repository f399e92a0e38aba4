#include "hnp/core/preload.h"

#include <stdlib.h>
#include <string.h>

#include "hnp/core/job.h"
#include "hnp/core/post.h"
#include "util/status.h"

enum {
    PIECE_SIZE = 1 << 20
};

static int check_readable(const struct run *run, const char *path, struct error *err)
{
    char byte;

    return run->head->io.read_file(path, &(struct file_piece){.bytes = &byte, .size = 1}, err);
}

static int add_file(struct run *run, const char *path, struct error *err)
{
    if (check_readable(run, path, err) < 0)
        return fail(err, "nothing to preload: %s", err->text);
    if (strv_has(&run->preloads, path))
        return 0;
    for (int i = 0; i < run->preloads.count; i++)
        if (strcmp(basename(run->preloads.items[i]), basename(path)) == 0)
            return fail(err, "%s and %s would be preloaded under one name; rename one",
                        run->preloads.items[i], path);
    strv_add(&run->preloads, path);
    return 0;
}

/* Where a keeper on this host would find the program. The caller frees the path. */
static char *locate(const struct run *run, const char *program)
{
    const char *search = env_get(&run->options->run.inherited, "PATH");
    struct strv folders = {0};
    struct error ignored;
    char *path = NULL;

    if (program[0] == '/')
        return xstrdup(program);
    strv_split(&folders, search && !strchr(program, '/') ? search : "", ":");
    for (int i = 0; path == NULL && i < folders.count; i++) {
        path = xasprintf("%s/%s", folders.items[i], program);
        if (path[0] != '/' || check_readable(run, path, &ignored) < 0) {
            free(path);
            path = NULL;
        }
    }
    strv_clear(&folders);
    return path ? path : xasprintf("%s/%s", run->options->run.cwd, program);
}

void preload_rename(const struct run *run, struct strv *argv)
{
    const struct options *options = run->options;

    for (int i = 0; options->run.preload_binary && i < options->run.program_count; i++) {
        if (strcmp(options->run.programs[i].argv.items[0], argv->items[0]) == 0) {
            char *name = xstrdup(basename(argv->items[0]));

            free(argv->items[0]);
            argv->items[0] = name;
            return;
        }
    }
}

int preload_prepare(struct job *job, struct error *err)
{
    struct run *run = job->run;
    const struct options *options = run->options;
    int result = 0;

    if (options->run.dry_run)
        return 0;
    for (int i = 0; result == 0 && i < options->run.preload_files.count; i++)
        result = add_file(run, options->run.preload_files.items[i], err);
    for (int i = 0; result == 0 && options->run.preload_binary && i < options->run.program_count;
         i++) {
        char *path = locate(run, job->programs[i].argv.items[0]);

        result = add_file(run, path, err);
        preload_rename(run, &job->programs[i].argv);
        free(path);
    }
    return result;
}

static void fail_loading(struct post *post, const char *why)
{
    EACH_SAFELY (job, &post->run->jobs)
        if (job->phase == JOB_LOADING)
            job_refuse(job, STATUS_CANNOT_EXECUTE, "%s: cannot preload: %s", post->node->name, why);
    /* What it holds is incomplete, so a later job must start afresh. */
    post_end(post);
}

void preload_continue(struct post *post)
{
    struct run *run = post->run;
    struct error err;

    if (post->awaited_reply || post->file == run->preloads.count)
        return;
    const char *path = run->preloads.items[post->file];
    struct file_piece piece = {xmalloc(PIECE_SIZE), PIECE_SIZE, post->file_offset, 0};
    if (run->head->io.read_file(path, &piece, &err) < 0) {
        fail_loading(post, err.text);
    } else {
        post->awaited_reply = next_id(&run->head->last_request);
        post_send(post, &(struct message){
                            .type = MSG_FILE,
                            .id = post->awaited_reply,
                            .data = {piece.bytes, piece.size},
                            .file = {basename(path), piece.mode},
                        });
        post->file += piece.size < PIECE_SIZE;
        post->file_offset = piece.size < PIECE_SIZE ? 0 : post->file_offset + PIECE_SIZE;
    }
    free(piece.bytes);
}

void preload_answered(struct post *post, const struct reply_message *reply)
{
    if (reply->status == REPLY_OK)
        preload_continue(post);
    else
        fail_loading(post, reply->text ? reply->text : "its keeper refused the file");
}

bool preload_is_done(const struct job *job)
{
    for (int i = 0; job->run->preloads.count && i < job->map->host_count; i++) {
        const struct post *post = post_find(job->run, job->hosts[i].node);

        if (post && post->awaited_reply && job->map->hosts[i].rank_count)
            return false;
    }
    return true;
}
