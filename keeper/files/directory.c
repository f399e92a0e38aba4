#include "keeper/files/directory.h"

#include <fnmatch.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "keeper/files/sshfs.h"
#include "keeper/files/update.h"
#include "keeper/files/view.h"
#include "ship/archive/list_patch.h"
#include "ship/archive/places.h"
#include "util/alloc.h"
#include "util/path.h"

/* A directory whose changes come home. */
struct watched_copy {
    struct copy *copy;
    struct write_back *write_back;
};

struct run_directory {
    struct local_run *run;
    struct receiver *receiver;

    struct message request; /* one that waits; its id is 0 if none does */
    struct bytes list;      /* its data */
    bool is_receiving;      /* the receiver has a transfer for the last request */

    bool is_in_place, is_mounted;
    struct strv lacking; /* in place: the paths outside the directory that need a copy */
    struct kept_copy kept;
    char *copy_path;               /* where the user's directory lies in that */
    struct copy *copy;             /* of the directory, or the work directory; or NULL */
    struct write_back *write_back; /* of `copy`, once ranks have started */
    struct watched_copy *wdirs;    /* for --collect with --wdir */
    int wdir_count;
};

struct run_directory *directory_create(struct local_run *run, struct receiver *receiver)
{
    return xmemdup(&(struct run_directory){.run = run, .receiver = receiver},
                   sizeof(struct run_directory));
}

__attribute__((format(printf, 2, 3))) static void say(const struct run_directory *self,
                                                      const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    CLEANUP_FREE char *text = xvasprintf(format, arguments);
    va_end(arguments);
    uplink_send(self->run->uplink, &(struct message){.type = MSG_NOTE, .text = {text}});
}

static void drop_request(struct run_directory *self)
{
    message_release(&self->request);
    free((char *)self->list.start);
    self->request.id = 0;
    self->list = (struct bytes){0};
}

static void reply(struct run_directory *self, enum reply_status status, const char *problem,
                  struct bytes wanted)
{
    struct message reply = message_reply(MSG_DIRECTORY, self->request.id);

    reply.status = status;
    reply.problem = problem;
    reply.data = wanted;
    reply.prepared.is_in_place = self->is_in_place;
    reply.prepared.is_too_large = !self->is_in_place && self->request.directory.is_too_large;
    uplink_send(self->run->uplink, &reply);
    drop_request(self);
}

/* On an overlay the head's file may show through, while writes would stay on this host. */
static bool shares_directory(const struct directory_message *request)
{
    struct statfs system;

    return request->is_head ||
           (request->proof && access(request->proof, W_OK) == 0 &&
            access(request->path, W_OK) == 0 && statfs(request->path, &system) == 0 &&
            system.f_type != OVERLAYFS_SUPER_MAGIC);
}

static void learn_paths(struct run_directory *self, const struct directory_message *request)
{
    struct directory_paths *paths = &self->run->directory;

    paths->has_old_programs = request->has_old_programs;
    if (paths->home == NULL) {
        paths->home = xstrdup(request->path);
        paths->spelled = xstrdup(request->spelled ? request->spelled : request->path);
        paths->is_partial = request->is_partial;
    }
    if (paths->path == NULL && self->copy == NULL && shares_directory(request)) {
        CLEANUP_FREE char *real = realpath(paths->spelled, NULL),
                          *own = realpath(paths->home, NULL);

        self->is_in_place = true;
        paths->path = xstrdup(real && own && strcmp(real, own) == 0 ? paths->spelled : paths->home);
    }
    for (int i = 0; self->is_in_place && !request->is_head && i + 2 < request->renamed.count;
         i += 3) {
        const char *path = request->renamed.items[i + 1];
        CLEANUP_FREE char *mark = place_mark(path);

        if (!place_within(paths->home, path) && strcmp(mark, request->renamed.items[i + 2]) != 0)
            strv_add_once(&self->lacking, path);
    }
}

static void learn_renamed(struct run_directory *self, const struct directory_message *request)
{
    struct directory_paths *paths = &self->run->directory;

    for (int i = 0; i + 2 < request->renamed.count; i += 3) {
        const char *word = request->renamed.items[i], *path = request->renamed.items[i + 1];
        bool is_copied = self->is_in_place ? strv_has(&self->lacking, path)
                                           : paths->is_moved || !place_within(paths->home, path);

        if (is_copied || !self->is_in_place)
            free(table_put(&paths->renamed, word,
                           xasprintf("%s%s", is_copied ? paths->root : "", path)));
    }
}

static void show(struct run_directory *self, const char *stage)
{
    struct directory_paths *paths = &self->run->directory;
    CLEANUP_FREE char *folder =
        xasprintf("%s%s", paths->root, strcmp(paths->home, "/") ? paths->home : "");

    path_make_folders(stage, S_IRWXU);
    view_show(self->run, folder, stage);
    if (paths->is_moved && !paths->is_partial &&
        (mount_point_has_files(paths->home) || mount_point_has_files(paths->spelled)))
        say(self,
            "it has a %s of its own, which muster cannot hide there; an absolute path inside a "
            "file leads to that one, and not to yours",
            paths->spelled);
}

static int mount_directory(struct run_directory *self, struct error *err)
{
    struct directory_paths *paths = &self->run->directory;
    struct private_directory *temporary = &self->run->files->temporary;

    if (sshfs_check(self->run, err) < 0 || run_files_make(temporary, err) < 0)
        return -1;
    /* Beside the run's other directories, as those are removed with all that is in them. */
    CLEANUP_FREE char *real = must_have(realpath(temporary->path, NULL)),
                      *stage = path_from(real, "stage");

    free(paths->root);
    paths->root = xasprintf("%s.mount", real);
    CLEANUP_FREE char *folder = xasprintf("%s%s", paths->root, paths->home);

    self->is_mounted = true;
    if (sshfs_mount(self->run, receiver_find(self->receiver, SSHFS_JOB), folder, err) < 0)
        return -1;
    show(self, stage);
    return 0;
}

static int open_work(struct run_directory *self, struct error *err)
{
    if (run_files_make_work(self->run->files, err) == 0)
        self->copy = copy_open(self->run->files->work.path, "", err);
    return self->copy ? 0 : -1;
}

static int open_kept(struct run_directory *self, const struct directory_message *request,
                     struct error *err)
{
    struct directory_paths *paths = &self->run->directory;

    if (kept_copy_open(&self->kept, request, self->is_in_place ? "-outside" : "",
                       self->run->spec->work, err) == 0)
        self->copy = copy_open(self->kept.root, paths->home + 1, err);
    if (self->copy) {
        self->copy->is_mirror = true;
        kept_copy_load(&self->kept, self->copy);
    }
    if (self->copy == NULL || update_take_stock(self->copy, &self->kept, err) < 0) {
        copy_free(self->copy);
        self->copy = NULL;
        kept_copy_close(&self->kept, false);
        return -1;
    }
    paths->root = xstrdup(self->kept.root);
    paths->is_copy = !self->is_in_place;
    self->copy_path = xasprintf("%s%s", paths->root, paths->home);
    return 0;
}

static void report_rescued(struct run_directory *self, const char *what)
{
    struct kept_copy *kept = &self->kept;

    if (kept->rescued_count)
        say(self, "%d file%s that %s (%s%s) %s there, in %s", kept->rescued_count,
            plural(kept->rescued_count), what, scrub_controls(kept->first_rescued, '?', ""),
            kept->rescued_count > 1 ? ", ..." : "",
            kept->rescued_count == 1 ? "is kept" : "are kept", kept->rescued);
    free(kept->rescued);
    kept->rescued = NULL;
    kept->rescued_count = 0;
}

static void find_libraries(struct run_directory *self)
{
    const struct manifest *index = &self->copy->index;

    for (const struct file_entry *at = index->entries; at < index->entries + index->count; at++) {
        if (at->type == TYPE_DIRECTORY || fnmatch("lib*.so*", basename(at->path), 0) != 0)
            continue;
        CLEANUP_FREE char *path = path_from(self->copy->cursor.root, at->path),
                          *folder = path_folder(path);

        strv_add_once(&self->receiver->library_folders, folder);
    }
}

static void end_update(struct run_directory *self)
{
    self->is_receiving = false;
    if (self->kept.cache == NULL) {
        run_files_end_preloading(self->run->files);
        find_libraries(self);
    } else if (self->copy->has_changed) {
        kept_copy_save(&self->kept, self->copy);
        run_files_await_tick(self->kept.path);
    }
}

static int begin_update(struct run_directory *self, struct copy_update *update, struct error *err)
{
    struct bytes earlier = kept_copy_read_list(&self->kept),
                 list = list_unpack(self->list, earlier);
    int result =
        list.start ? update_begin(update, list, err) : fail(err, "the list of files is damaged");

    if (result == 0 && update->kept)
        kept_copy_save_list(update->kept, list);
    free((char *)earlier.start);
    free((char *)list.start);
    report_rescued(self, "an earlier run may not have brought home");
    if (result < 0 || update->request->answer == NULL)
        return result;
    if (update->kept && kept_copy_make_room(update->kept, update->request->bytes, err) < 0)
        return -1;
    return transfer_begin(&self->receiver->transfer, self->copy, err);
}

static int complete_mirror(struct run_directory *self, const struct directory_message *request,
                           struct error *err)
{
    struct shipped_job shipped = receiver_find(self->receiver, request->tree);
    CLEANUP_FREE char *stage = path_from(self->kept.path, "stage");

    ignore_add(&self->copy->rules, request->rules);
    if (shipped.offer && update_from_tree(self->copy, shipped.root, err) < 0)
        return -1;
    if (self->run->directory.path == NULL)
        show(self, stage);
    learn_renamed(self, request);
    return 0;
}

static enum reply_status update_copy(struct run_directory *self, bool is_running, struct error *err)
{
    const struct directory_message *request = &self->request.directory;
    int generations = self->write_back ? write_back_generations(self->write_back) : 0;

    if (!request->path && run_files_begin_preloading(self->run->files, err) < 0)
        return REPLY_FAILED;
    if (!self->copy && (request->path ? open_kept(self, request, err) : open_work(self, err)) < 0)
        return REPLY_FAILED;
    struct copy_update update = {self->copy,
                                 request->path ? &self->kept : NULL,
                                 self->is_in_place ? &self->lacking : NULL,
                                 .spares_own = self->write_back &&
                                               (is_running || request->generations != generations),
                                 .only_adds = request->is_outdated && self->write_back,
                                 .request = &self->receiver->transfer.request};
    bool is_needed = update_is_needed(self->copy, request->sum);

    if (is_needed && self->list.size == 0)
        return REPLY_NOT_FOUND;
    int result = is_needed ? begin_update(self, &update, err) : 0;

    ignore_clear(&self->copy->rules);
    if (result == 0 && request->path)
        result = complete_mirror(self, request, err);
    self->is_receiving = result == 0 && self->receiver->transfer.unpacker;
    if (!self->is_receiving) {
        receiver_drop_transfer(self->receiver);
        end_update(self);
    }
    return result < 0 ? REPLY_FAILED : REPLY_OK;
}

static void ask_for_list(struct run_directory *self)
{
    struct bytes earlier = kept_copy_read_list(&self->kept), sums = list_sums(earlier);

    reply(self, REPLY_NOT_FOUND, NULL, sums);
    free((char *)sums.start);
    free((char *)earlier.start);
}

static void serve_request(struct run_directory *self, bool is_running)
{
    struct error err;
    enum reply_status status = REPLY_OK;

    if (!self->run->spec->mounts)
        status = update_copy(self, is_running, &err);
    else if (mount_directory(self, &err) < 0)
        status = REPLY_FAILED;
    if (status == REPLY_NOT_FOUND)
        ask_for_list(self);
    else if (!self->is_receiving)
        reply(self, status, status == REPLY_FAILED ? err.text : NULL, (struct bytes){0});
}

static void ask_for_files(struct run_directory *self)
{
    struct copy_transfer *transfer = &self->receiver->transfer;

    if (!request_advance(&transfer->request))
        receiver_await_step(self->receiver);
    else if (transfer_follows_another(transfer, &self->kept, &self->request.directory,
                                      self->run->spec->name))
        reply(self, REPLY_DUPLICATE, NULL, (struct bytes){0});
    else
        reply(self, REPLY_OK, NULL, request_answer(&transfer->request));
}

static void take_shared_files(struct run_directory *self)
{
    struct error err;
    enum replay_state state = transfer_replay(&self->receiver->transfer, &err);

    if (state == REPLAY_GOES_ON) {
        receiver_await_step(self->receiver);
    } else if (state == REPLAY_FELL_SHORT) {
        reply(self, REPLY_OK, NULL, request_answer(&self->receiver->transfer.request));
    } else {
        receiver_drop_transfer(self->receiver);
        end_update(self);
        reply(self, state == REPLAY_DONE ? REPLY_OK : REPLY_FAILED,
              state == REPLAY_DONE ? NULL : err.text, (struct bytes){0});
    }
}

void directory_take_request(struct run_directory *self, const struct message *request)
{
    const struct directory_message *asked = &request->directory;

    if (self->request.id)
        reply(self, REPLY_FAILED, "it was withdrawn", (struct bytes){0});
    if (!asked->is_resumed)
        receiver_drop_transfer(self->receiver);
    if (asked->is_withdrawn)
        return;
    message_copy(request, &self->request);
    if (asked->is_resumed && self->receiver->transfer.unpacker == NULL)
        reply(self, REPLY_FAILED, "it was withdrawn", (struct bytes){0});
    if (asked->is_resumed)
        return;
    self->list =
        (struct bytes){xmemdup(request->data.start, request->data.size), request->data.size};
    if (asked->path)
        learn_paths(self, asked);
    if (self->is_in_place ? self->lacking.count == 0
                          : asked->is_too_large || (self->is_mounted && self->run->directory.path))
        reply(self, REPLY_OK, NULL, (struct bytes){0});
}

void directory_take_flush(struct run_directory *self, int id)
{
    if (self->write_back)
        write_back_flush(self->write_back, id);
    else
        uplink_answer(self->run->uplink, MSG_FLUSH, id, REPLY_OK, NULL);
}

/* Only what changes from now on comes home, and nothing there is ever deleted. */
static int watch_wdir(struct run_directory *self, const char *path, struct error *err)
{
    struct copy *copy = copy_open(path, "", err);
    const char *collected = place_within(path, self->run->spec->collect);
    struct text rules;

    if (copy == NULL)
        return -1;
    fputs(IGNORED_BY_DEFAULT, text_open(&rules));
    if (collected && collected[0] && collected[1])
        ignore_write_rule(rules.file, collected + 1);
    ignore_add(&copy->rules, text_close(&rules));
    free(rules.bytes);
    copy->is_in_memory = false; /* there are no hashes to compare */
    *APPEND(self->wdirs, self->wdir_count) =
        (struct watched_copy){copy, write_back_create(self->run, copy, NULL)};
    return update_take_stock(copy, &(struct kept_copy){0}, err);
}

int directory_note_ranks(struct run_directory *self, const char *path, bool is_hosts_own,
                         struct error *err)
{
    const struct run_files *files = self->run->files;
    bool is_new = is_hosts_own && self->run->spec->collects_wdir;

    for (int i = 0; i < self->wdir_count; i++)
        is_new &= !place_within(self->wdirs[i].copy->cursor.root, path);
    if (is_new && watch_wdir(self, path, err) < 0)
        return -1;
    for (int i = 0; i < self->wdir_count; i++)
        write_back_note_ranks(self->wdirs[i].write_back);
    if (self->run->spec->results == RESULTS_DISCARDED || self->is_in_place)
        return 0;
    if (self->copy == NULL && files->work.made && open_work(self, err) < 0)
        return -1;
    if (self->copy && self->write_back == NULL)
        self->write_back = write_back_create(self->run, self->copy,
                                             self->kept.path ? self->kept.path : files->folder);
    if (self->write_back)
        write_back_note_ranks(self->write_back);
    return 0;
}

/* Returns the copy with its stored index, or NULL. */
static struct copy *resume_kept(const struct run_directory *self, struct kept_copy *kept,
                                const struct recover_message *asked)
{
    if (asked->path == NULL || !kept_copy_resume(kept, asked->host.work, self->run->spec->work))
        return NULL;
    struct copy *copy = copy_open(kept->root, asked->path + 1, &(struct error){0});

    if (copy == NULL) {
        kept_copy_close(kept, false);
        return NULL;
    }
    copy->is_mirror = true;
    kept_copy_load(kept, copy);
    ignore_add(&copy->rules, asked->rules);
    return copy;
}

bool directory_resume(struct run_directory *self, const struct recover_message *asked)
{
    struct private_directory *work = &self->run->files->work;
    const char *path = asked->host.work;
    bool is_work = path[0] == '/' && starts_with(strrchr(path, '/'), WORK_STEM);

    self->copy =
        is_work ? copy_open(path, "", &(struct error){0}) : resume_kept(self, &self->kept, asked);
    if (self->copy == NULL)
        return false;
    if (is_work) {
        snprintf(work->path, sizeof work->path, "%s", path);
        work->made = true;
    }
    self->copy_path = xstrdup(path);
    self->write_back = write_back_create(self->run, self->copy, NULL);
    write_back_note_ranks(self->write_back);
    return true;
}

/* The index forgets the files that have changed, so the next update replaces or removes them. */
void directory_discard(struct run_directory *self, const struct recover_message *asked)
{
    struct kept_copy kept;
    struct copy *copy = resume_kept(self, &kept, asked);

    if (copy == NULL)
        return;
    ignore_clear(&copy->rules);
    bool has_stock = update_take_stock(copy, &kept, &(struct error){0}) == 0;

    kept_copy_save(&kept, copy);
    kept_copy_close(&kept, has_stock);
    copy_free(copy);
}

static bool may_serve_request(const struct run_directory *self)
{
    return self->request.id && !self->is_receiving &&
           !(self->write_back && write_back_is_busy(self->write_back)) &&
           (self->request.directory.tree == 0 ||
            receiver_has(self->receiver, self->request.directory.tree));
}

void directory_advance(struct run_directory *self, enum run_activity activity)
{
    bool is_ending = activity == ACTIVITY_ENDING || activity == ACTIVITY_CUT_OFF;

    if (self->is_receiving && self->receiver->transfer.unpacker == NULL)
        end_update(self);
    if (self->write_back) /* which may finish a generation, and so let the request be served */
        write_back_advance(self->write_back, is_ending ? activity : ACTIVITY_PAUSED);
    /* --fetch needs to know what is home, even after a crash of this host. */
    if (self->kept.cache && self->write_back && !write_back_is_busy(self->write_back) &&
        !self->is_receiving)
        kept_copy_save(&self->kept, self->copy);
    if (!is_ending && may_serve_request(self))
        serve_request(self, activity == ACTIVITY_RUNNING);
    if (!is_ending && self->request.id && self->is_receiving)
        (self->request.directory.is_resumed ? take_shared_files : ask_for_files)(self);
    if (self->write_back && !self->is_receiving)
        write_back_advance(self->write_back, activity);
    for (int i = 0; i < self->wdir_count; i++)
        write_back_advance(self->wdirs[i].write_back, activity);
}

const char *directory_with_results(const struct run_directory *self)
{
    if (self->write_back)
        return self->kept.cache ? self->copy_path : self->copy->cursor.root;
    return self->wdir_count ? self->wdirs[0].copy->cursor.root : NULL;
}

static bool holds_for_all(const struct run_directory *self,
                          bool (*holds)(const struct write_back *))
{
    for (int i = 0; i < self->wdir_count; i++)
        if (!holds(self->wdirs[i].write_back))
            return false;
    return self->write_back == NULL || holds(self->write_back);
}

bool directory_is_home(const struct run_directory *self)
{
    return holds_for_all(self, write_back_is_home);
}

bool directory_is_over(const struct run_directory *self)
{
    return holds_for_all(self, write_back_is_over);
}

static void close_kept(struct run_directory *self, bool is_home)
{
    bool is_spared = self->run->files->left_detached;
    bool has_results =
        self->run->spec->results != RESULTS_DISCARDED && (self->write_back || self->is_in_place);
    struct error err;

    if (is_spared) {
        kept_copy_give_away(&self->kept);
    } else if (is_home && has_results && update_rescue_ignored(self->copy, &self->kept, &err) < 0) {
        say(self, "what the job wrote to ignored paths stays in %s: %s", self->copy_path, err.text);
        is_home = false;
    }
    report_rescued(self, "the job wrote to ignored paths or outside its directory");
    for (int i = 0; i < self->copy->index.count; i++)
        is_home &= !self->copy->states[i].is_unsent;
    kept_copy_save(&self->kept, self->copy);
    kept_copy_close(&self->kept, is_home);
}

void directory_close(struct run_directory *self)
{
    struct run_files *files = self->run->files;
    bool is_home = directory_is_home(self);
    struct copy_scan scan = {.reads_content = true};
    struct error ignored;

    if (files->left_detached && (self->kept.cache || access(files->work.path, F_OK) == 0))
        say(self, "%s stays, for the processes that --keep-detached has spared",
            self->kept.cache ? self->copy_path : files->work.path);
    view_hide_places(self->run);
    if (self->kept.cache)
        close_kept(self, is_home);
    else if (!is_home && self->copy &&
             self->copy->is_in_memory) /* so that ctime shows all changes */
        copy_scan(self->copy, &scan, &ignored);
    manifest_clear(&scan.differences);
    if (is_home)
        run_files_release_results(files);
    if (self->is_mounted)
        sshfs_end();
    view_hide(self->run);
}

void directory_free(struct run_directory *self)
{
    drop_request(self);
    write_back_free(self->write_back);
    copy_free(self->copy);
    for (int i = 0; i < self->wdir_count; i++) {
        write_back_free(self->wdirs[i].write_back);
        copy_free(self->wdirs[i].copy);
    }
    free(self->wdirs);
    free(self->copy_path);
    strv_clear(&self->lacking);
    free(self);
}
