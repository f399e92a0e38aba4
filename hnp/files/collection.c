#include "hnp/files/collection.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#include "hnp/base/task.h"
#include "hnp/hosts/host.h"
#include "ship/archive/packer.h"
#include "ship/archive/unpacker.h"
#include "util/alloc.h"
#include "util/path.h"
#include "util/status.h"

enum {
    HOSTS_AT_ONCE = 8,
    MOST_PIECES = 8
};

static const double SILENT_SECONDS = 10, PROGRESS_DELAY = 0.5;

struct pieces {
    struct piece items[MOST_PIECES + 1]; /* the end of the stream is an empty one */
    int count;
};

struct storing {
    struct task task;
    char *directory; /* with `is_fresh`, the parent of the directory to be made */
    bool is_fresh;
    char *host;
    struct unpacker *unpacker;
    struct pieces pieces;
    bool is_whole, has_failed;
    struct error err;
};

/* The transfer of one host's results. */
struct write_back {
    struct keeper_ref *keeper;
    struct collection *collection;
    struct stream stream;
    struct storing *storing; /* NULL while it waits for its turn, with no credit */
    struct pieces waiting;
    struct unpacker_totals counted;
    double heard;
};

static char *make_fresh(const char *parent)
{
    char stamp[32];
    struct tm parts;

    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime_r(&(time_t){time(NULL)}, &parts));
    for (int attempt = 0;; attempt++) {
        char *path =
            xasprintf("%s/muster-results-%s%s%.0d", parent, stamp, attempt ? "." : "", attempt);

        if (mkdir(path, ACCESSPERMS) == 0)
            return path;
        free(path);
        if (errno != EEXIST)
            return NULL;
    }
}

static int open_directory(struct storing *self)
{
    char *fresh = self->is_fresh ? make_fresh(self->directory) : NULL;

    if (self->is_fresh && fresh == NULL)
        return fail(&self->err, "cannot make a directory in %s: %m", self->directory);
    if (fresh) {
        free(self->directory);
        self->directory = fresh;
        self->is_fresh = false;
    }
    CLEANUP_FREE char *path = xasprintf("%s/%s", self->directory, self->host);

    if (path_make_folders(path, ACCESSPERMS) < 0)
        error_set(&self->err, "cannot make %s: %m", path);
    else
        self->unpacker = unpacker_create(path, NULL, NULL, &self->err);
    return self->unpacker ? 0 : -1;
}

static void store(struct task *task)
{
    struct storing *self = (struct storing *)task;

    self->has_failed = self->unpacker == NULL && open_directory(self) < 0;
    for (const struct piece *at = self->pieces.items;
         !self->has_failed && at < self->pieces.items + self->pieces.count; at++) {
        self->has_failed = unpacker_take(self->unpacker, (struct bytes){at->bytes, at->size},
                                         at->is_last, &self->err) < 0;
        self->is_whole = at->is_last;
    }
    /* The host deletes its own copy when its stream is closed with the status 0. */
    if (self->is_whole && !self->has_failed)
        self->has_failed = unpacker_sync(self->unpacker, &self->err) < 0;
}

static void free_pieces(struct pieces *pieces)
{
    while (pieces->count)
        free(pieces->items[--pieces->count].bytes);
}

static void discard(struct task *task)
{
    CLEANUP_FREE struct storing *self = (struct storing *)task;

    free_pieces(&self->pieces);
    unpacker_free(self->unpacker);
    free(self->directory);
    free(self->host);
}

static int find(const struct collection *self, const struct keeper_ref *keeper)
{
    for (int i = 0; i < self->host_count; i++)
        if (self->hosts[i]->keeper == keeper)
            return i;
    return -1;
}

static void remove_host(struct collection *self, int index)
{
    CLEANUP_FREE struct write_back *from = self->hosts[index];

    if (from->storing)
        task_release(&from->storing->task);
    free_pieces(&from->waiting);
    keeper_ref_set_work(from->keeper, NULL);
    memmove(self->hosts + index, self->hosts + index + 1,
            (size_t)(--self->host_count - index) * sizeof(struct write_back *));
    if (self->host_count == 0)
        self->since = 0;
}

static void give_up(struct collection *self, int index, const char *why)
{
    struct write_back *from = self->hosts[index];
    const struct keeper_ref *keeper = from->keeper;

    client_show_progress(keeper->set->client, "");
    client_say(keeper->set->client,
               "%s: not all results have come home (%s); they stay there in %s", keeper->host->name,
               why, keeper->work ? keeper->work : "$TMPDIR/muster-work.*");
    stream_close(&from->stream, STATUS_FAILED, why);
    self->has_failed = true;
    remove_host(self, index);
}

static void on_packet(void *owner, const struct packet *packet)
{
    struct write_back *from = owner;
    struct collection *self = from->collection;
    struct context *context = from->keeper->host->context;
    struct bytes data = packet->data;

    context_wake(context);
    from->heard = context->now;
    if (packet->type == PACKET_DATA || packet->type == PACKET_END) {
        from->waiting.items[from->waiting.count++] = (struct piece){
            xmemdup(data.start, data.size), data.size, 0, packet->type == PACKET_END};
    } else if (packet->type == PACKET_GONE) {
        give_up(self, find(self, from->keeper), "it was lost meanwhile");
    } else if (packet->type == PACKET_CLOSE) {
        CLEANUP_FREE char *why = xstrndup(data.start, data.size);

        give_up(self, find(self, from->keeper), why);
    }
}

int collection_take_open(struct collection *self, struct keeper_ref *keeper,
                         const struct packet *open, struct error *err)
{
    if (find(self, keeper) >= 0 || !run_collects(keeper->set->spec))
        return fail(err, "it offered results that nobody asked for");
    struct write_back *from =
        xmemdup(&(struct write_back){keeper, .collection = self}, sizeof *from);

    context_wake(keeper->host->context);
    stream_open(&from->stream, &keeper->peer, piece_stream_terms(0, 0), on_packet, from);
    *APPEND(self->hosts, self->host_count) = from;
    self->expected_mib += open->value;
    self->since = self->since ? self->since : keeper->host->context->now;
    return 0;
}

/* Starts a transfer. Without --collect, the first one makes a new directory, which the others
 * share. */
static void admit(struct collection *self, struct write_back *from)
{
    const struct run_spec *spec = from->keeper->set->spec;
    const char *known = spec->collect ? spec->collect : self->directory;
    struct storing *storing = from->storing = xcalloc(1, sizeof *storing);

    storing->task = (struct task){.perform = store, .discard = discard};
    storing->directory = xstrdup(known ? known : spec->cwd);
    storing->is_fresh = known == NULL;
    self->is_fresh = spec->collect == NULL;
    storing->host = xstrdup(from->keeper->host->name);
    for (char *slash = storing->host; (slash = strchr(slash, '/'));)
        *slash = '_';
    stream_set_window(&from->stream, (long)MOST_PIECES * PIECE_BYTES);
    from->heard = from->keeper->host->context->now;
}

static void take_stored(struct collection *self, struct write_back *from)
{
    struct storing *storing = from->storing;
    struct unpacker_totals totals =
        storing->unpacker ? unpacker_totals(storing->unpacker) : from->counted;

    if (self->directory == NULL && storing->unpacker)
        self->directory = xstrdup(storing->directory);
    self->files += totals.files - from->counted.files;
    self->renamed += totals.renamed - from->counted.renamed;
    self->bytes += totals.bytes - from->counted.bytes;
    from->counted = totals;
    if (!storing->has_failed)
        stream_consume(&from->stream, (long)storing->pieces.count * PIECE_BYTES);
    if (storing->pieces.count)
        from->heard = from->keeper->host->context->now;
    free_pieces(&storing->pieces);
}

/* Returns whether the transfer goes on. If not, it has been removed from the list. */
static bool advance_host(struct collection *self, int index)
{
    struct write_back *from = self->hosts[index];
    struct storing *storing = from->storing;
    struct client_ref *client = from->keeper->set->client;
    struct error err;

    if (task_is_overdue(&storing->task, client->context))
        client_say(client, "still waiting to write the results of %s; is the file server down?",
                   from->keeper->host->name);
    if (storing->task.is_busy)
        return true;
    take_stored(self, from);
    err = storing->err;
    if (storing->is_whole && !storing->has_failed) {
        stream_close(&from->stream, 0, NULL);
        remove_host(self, index);
        return false;
    }
    storing->pieces = from->waiting;
    from->waiting.count = 0;
    if (!storing->has_failed &&
        (storing->pieces.count == 0 || task_start(&storing->task, client->context, &err) == 0))
        return true;
    give_up(self, index, err.text);
    return false;
}

static void show_progress(const struct collection *self, struct client_ref *client)
{
    if (!client_progress_is_due(client, self->since + PROGRESS_DELAY))
        return;
    CLEANUP_FREE char *text = xasprintf("muster: bringing results home: %lld of %lld MiB",
                                        self->bytes >> 20, self->expected_mib);

    client_show_progress(client, text);
}

void collection_advance(struct collection *self, struct keeper_set *keepers, bool is_aborting)
{
    for (int i = 0; i < self->host_count && i < HOSTS_AT_ONCE;) {
        if (!self->hosts[i]->storing && (i == 0 || self->directory || keepers->spec->collect) &&
            !is_aborting)
            admit(self, self->hosts[i]);
        i += !self->hosts[i]->storing || advance_host(self, i);
    }
    while (is_aborting && self->host_count)
        give_up(self, 0, "the run was interrupted again");
    if (self->host_count)
        show_progress(self, keepers->client);
}

bool collection_is_alive(const struct collection *self, const struct keeper_ref *keeper)
{
    int index = find(self, keeper);
    const struct write_back *from = index < 0 ? NULL : self->hosts[index];

    return from && (!from->storing || from->storing->task.is_busy ||
                    !context_is_due(keeper->host->context, from->heard + SILENT_SECONDS));
}

void collection_drop_keeper(struct collection *self, struct keeper_ref *keeper, bool in_order,
                            bool was_ending)
{
    if (keeper->work && !in_order)
        client_say(keeper->set->client, "%s: whatever its ranks wrote stays there, in %s",
                   keeper->host->name, keeper->work);
    self->has_failed |= keeper->work && !in_order && !keeper->is_outdated &&
                        !(keeper->set->spec->survives && !was_ending);
}

void collection_report(struct collection *self, struct client_ref *client)
{
    client_show_progress(client, "");
    if (self->files && self->is_fresh)
        client_say(client, "%d file%s that the ranks wrote %s in %s", self->files,
                   plural(self->files), self->files == 1 ? "is" : "are", self->directory);
    if (self->renamed)
        client_say(client, "%d name%s in %s %s taken, so the new files got a number, as in out.1",
                   self->renamed, plural(self->renamed), self->directory,
                   self->renamed == 1 ? "was" : "were");
    free(self->directory);
    free(self->hosts);
}
