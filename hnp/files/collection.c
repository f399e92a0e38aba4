#include "hnp/files/collection.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "hnp/files/storing.h"
#include "hnp/hosts/host.h"
#include "util/alloc.h"
#include "util/path.h"
#include "util/status.h"

enum {
    HOSTS_AT_ONCE = 8,
    MOST_OF_A_KEEPER = 64,
    MOST_LACKING_BYTES = 8 << 20
};

static const double SILENT_SECONDS = 10, PROGRESS_DELAY = 0.5;

struct incoming_generation {
    struct collection *collection;
    struct keeper_ref *keeper; /* NULL once its stream is over */
    struct stream stream;
    bool is_last;
    long long mebibytes, counted;
    struct stored_generation *stored; /* NULL while it waits for its turn, with no credit */
    struct pieces waiting;
    double heard;
};

static bool is_idle(const struct collection *self)
{
    return self->storing == NULL || !self->storing->task.is_busy;
}

/* Before the run's end the keeper tries again. */
static void note_failure(struct incoming_generation *from, const char *why)
{
    struct keeper_ref *keeper = from->keeper;
    struct client_ref *client = keeper->set->client;

    client_show_progress(client, "");
    if (from->is_last) {
        client_say(client, "%s: not all results have come home (%s); they stay there%s%s",
                   keeper->host->name, why, keeper->work ? " in " : "",
                   keeper->work ? keeper->work : "");
        from->collection->has_failed = keeper->has_left_results = true;
        keeper_ref_set_work(keeper, NULL);
    } else if (!keeper->cannot_send && !keeper->ending) {
        client_say(client, "%s: its results cannot come home for now (%s)", keeper->host->name,
                   why);
    }
    keeper->cannot_send = true;
}

static void on_packet(void *owner, const struct packet *packet)
{
    struct incoming_generation *from = owner;
    struct context *context = from->keeper->host->context;
    struct bytes data = packet->data;
    CLEANUP_FREE char *why = packet->type == PACKET_CLOSE ? xstrndup(data.start, data.size) : NULL;

    context_wake(context);
    from->heard = context->now;
    if (packet->type == PACKET_DATA || packet->type == PACKET_END)
        from->waiting.items[from->waiting.count++] = (struct piece){
            xmemdup(data.start, data.size), data.size, 0, packet->type == PACKET_END};
    else if (why &&
             packet->value != GENERATION_APPLIED) /* which means that it had nothing to send */
        note_failure(from, why);
    if (!stream_is_open(&from->stream))
        from->keeper = NULL;
}

int collection_take_open(struct collection *self, struct keeper_ref *keeper,
                         const struct packet *open, struct error *err)
{
    enum results_kind kind = run_results(keeper->set->spec);
    int count = 0;

    for (int i = 0; i < self->incoming_count; i++)
        count += self->incoming[i]->keeper == keeper;
    if (kind == RESULTS_DISCARDED || keeper->plans == 0 || count == MOST_OF_A_KEEPER)
        return fail(err, "it offered results that nobody asked for");
    struct incoming_generation *from = xcalloc(1, sizeof *from);

    *from =
        (struct incoming_generation){self, keeper, .is_last = open->job, .mebibytes = open->value};
    context_wake(keeper->host->context);
    stream_open(&from->stream, &keeper->peer, piece_stream_terms(open->stream, 0), on_packet, from);
    *APPEND(self->incoming, self->incoming_count) = from;
    self->expected_mib += open->value;
    self->since = self->since ? self->since : keeper->host->context->now;
    return 0;
}

void collection_note_in_place(struct collection *self, const struct host *host)
{
    if (self->in_place_host == NULL)
        self->in_place_host = xstrdup(host->name);
}

static struct storing *create_storing(const struct collection *self)
{
    const struct run_spec *spec = self->keepers->spec;
    struct storing *storing = storing_create();
    struct home *home = &storing->home;

    home->kind = run_results(spec) == RESULTS_MERGED ? HOME_MERGED
                 : spec->collect                     ? HOME_PER_HOST
                                                     : HOME_FRESH;
    home->directory = xstrdup(home->kind == HOME_MERGED ? self->mirror->directory
                              : spec->collect           ? spec->collect
                                                        : spec->cwd);
    home->run = xstrdup(self->run_id);
    home->is_partial = self->mirror->is_partial;
    home->began_at = self->mirror->began_at;
    ignore_add(&home->rules, self->mirror->rules);
    return storing;
}

/* With fewer than two pieces, even the shortest generation would take a second round trip. */
static long share_of_window(const struct collection *self)
{
    long pieces = pace_window(&self->pace) / MIN(self->incoming_count, HOSTS_AT_ONCE) / PIECE_BYTES;

    return MAX(2, MIN(pieces, MOST_PIECES)) * PIECE_BYTES;
}

static void admit(struct collection *self, struct incoming_generation *from)
{
    if (self->storing == NULL)
        self->storing = create_storing(self);
    from->stored = storing_add(self->storing, from->keeper->host->name, from->is_last);
    from->heard = from->keeper->host->context->now;
    stream_set_window(&from->stream, share_of_window(self));
}

/* The host forgets its changes only now, when they are on the disk. */
static void answer_keeper(struct collection *self, struct incoming_generation *from)
{
    const struct stored_generation *stored = from->stored;
    struct text lacking;

    text_open(&lacking);
    for (int i = 0; i < stored->lacking.count && ftell(lacking.file) < MOST_LACKING_BYTES; i++)
        fprintf(lacking.file, "%s%c", stored->lacking.items[i], 0);
    text_close(&lacking);
    stream_send(&from->stream, (struct packet){PACKET_CLOSE, .value = stored->outcome,
                                               .data = {lacking.bytes, lacking.size}});
    stream_drop(&from->stream);
    free(lacking.bytes);
    if (stored->outcome == GENERATION_FAILED)
        note_failure(from, stored->err.text);
    if (stored->outcome == GENERATION_APPLIED) {
        from->keeper->cannot_send = false;
        from->keeper->generations++;
        from->keeper->last_applied = ++self->mirror->applied;
    }
    from->keeper = NULL;
}

/* Takes what the last batch has done, and hands over what has come since. Returns whether that is
 * work for another batch. */
static bool exchange_with_storing(struct collection *self, struct incoming_generation *from)
{
    struct stored_generation *stored = from->stored;

    self->bytes += stored->bytes - from->counted;
    from->counted = stored->bytes;
    self->has_news |= stored->is_over;
    if (from->keeper && stored->is_over)
        answer_keeper(self, from);
    if (from->keeper && stored->pieces.count) {
        long charged = (long)stored->pieces.count * PIECE_BYTES;

        from->heard = from->keeper->host->context->now;
        pace_note_arrival(&self->pace, from->heard, charged);
        stream_set_window(&from->stream, share_of_window(self));
        stream_consume(&from->stream, charged);
    }
    pieces_clear(&stored->pieces);
    stored->pieces = from->waiting;
    from->waiting.count = 0;
    stored->is_dropped = from->keeper == NULL;
    return stored->is_dropped ? !stored->is_over : stored->pieces.count > 0;
}

/* A later listing of a directory that is only partly sent must have all that has come home. */
static void note_arrivals(struct collection *self)
{
    struct storing *storing = self->storing;
    const struct home *home = &storing->home;

    for (; home->is_partial && home->kind == HOME_MERGED &&
           storing->known_arrivals < home->arrival_count;
         storing->known_arrivals++)
        strv_take(&self->mirror->history.named,
                  path_from(home->directory, home->arrivals[storing->known_arrivals]->path));
}

static void give_up_all(struct collection *self, const char *why)
{
    for (int i = 0; i < self->incoming_count; i++) {
        struct incoming_generation *from = self->incoming[i];

        if (from->keeper == NULL)
            continue;
        if (from->keeper->work)
            note_failure(from, why);
        stream_close(&from->stream, GENERATION_FAILED, NULL);
        from->keeper = NULL;
    }
}

static void start_batch(struct collection *self)
{
    struct home *home = &self->storing->home;
    struct error err;

    if (home->in_place_host == NULL)
        home->in_place_host = xstrdup(self->in_place_host);
    if (task_start(&self->storing->task, self->keepers->client->context, &err) < 0)
        give_up_all(self, err.text);
}

static void free_incoming(struct incoming_generation *from)
{
    pieces_clear(&from->waiting);
    free(from);
}

static void advance_idle(struct collection *self)
{
    bool has_work = false;
    int kept = 0;

    for (int i = 0; i < self->incoming_count; i++) {
        struct incoming_generation *from = self->incoming[i];

        if (from->keeper && !from->stored && kept < HOSTS_AT_ONCE)
            admit(self, from);
        has_work |= from->stored && exchange_with_storing(self, from);
        if (from->keeper)
            self->incoming[kept++] = from;
        else
            free_incoming(from);
    }
    if ((self->incoming_count = kept) == 0) {
        self->since = 0;
        self->bytes = self->expected_mib = 0;
    }
    if (self->storing)
        note_arrivals(self);
    if (self->storing && has_work)
        start_batch(self);
}

/* Not while ranks run, whose output it would disturb. */
static void show_progress(const struct collection *self, struct client_ref *client)
{
    const struct keeper_ref *keeper = self->incoming[0]->keeper;

    if (keeper == NULL || !keeper->ending ||
        !client_progress_is_due(client, self->since + PROGRESS_DELAY))
        return;
    CLEANUP_FREE char *text = xasprintf("muster: bringing results home: %lld of %lld MiB",
                                        self->bytes >> 20, self->expected_mib);

    client_show_progress(client, text);
}

void collection_advance(struct collection *self, bool is_aborting)
{
    struct client_ref *client = self->keepers->client;

    if (is_aborting)
        give_up_all(self, "the run was interrupted again");
    if (self->storing && task_is_overdue(&self->storing->task, client->context) &&
        client_is_news(client, "storing"))
        client_say(client, "still waiting to write the results; is their file server down?");
    if (is_idle(self))
        advance_idle(self);
    if (self->incoming_count)
        show_progress(self, client);
}

bool collection_settle(struct collection *self)
{
    struct storing *storing = self->storing;

    if (!is_idle(self) || self->incoming_count)
        return false;
    if (storing == NULL)
        return true;
    if (self->has_news && storing->home.asides.count) {
        self->has_news = false;
        storing->settles = true;
        start_batch(self);
        if (!is_idle(self))
            return false;
    }
    for (int i = 0; i < storing->lines.count; i++)
        client_say(self->keepers->client, "%s", storing->lines.items[i]);
    strv_clear(&storing->lines);
    self->has_conflict |= storing->has_conflict;
    return true;
}

bool collection_is_alive(const struct collection *self, const struct keeper_ref *keeper)
{
    for (int i = 0; i < self->incoming_count; i++) {
        const struct incoming_generation *from = self->incoming[i];

        if (from->keeper == keeper &&
            (!from->stored || !is_idle(self) ||
             !context_is_due(keeper->host->context, from->heard + SILENT_SECONDS)))
            return true;
    }
    return false;
}

void collection_drop_keeper(struct collection *self, struct keeper_ref *keeper, bool was_ending)
{
    if (keeper->work == NULL)
        return;
    client_say(keeper->set->client,
               "%s: what its ranks wrote and has not come home stays there, in %s",
               keeper->host->name, keeper->work);
    self->has_failed |= !keeper->is_outdated && !(keeper->set->spec->survives && !was_ending);
}

/* A copy that has waited for --fetch may have been damaged meanwhile, so the user hears of that
 * too. */
static void say_where(const struct home *home, bool is_fetched, struct client_ref *client)
{
    int files = 0;

    for (int i = 0; i < home->arrival_count; i++)
        files += !home->arrivals[i]->is_gone;
    if (files && home->kind == HOME_FRESH)
        client_say(client, "%d file%s that the ranks wrote %s in %s", files, plural(files),
                   files == 1 ? "is" : "are", home->directory);
    if (home->kind == HOME_MERGED && home->replaced_unseen.count)
        client_say(client,
                   "the job has replaced %s%s without having been sent it; what was there is in "
                   "%s/.muster/%s",
                   home->replaced_unseen.items[0],
                   home->replaced_unseen.count > 1 ? " and others" : "", home->directory,
                   home->run);
    if (is_fetched && home->kind == HOME_MERGED && home->preserved)
        client_say(client, "%d file%s replaced or removed; what was there is in %s/.muster/%s*",
                   home->preserved, home->preserved == 1 ? " was" : "s were", home->directory,
                   home->run);
    if (home->numbered)
        client_say(client, "%d name%s in %s %s taken, so each old file got a number after its name",
                   home->numbered, plural(home->numbered), home->directory,
                   home->numbered == 1 ? "was" : "were");
}

void collection_report(struct collection *self)
{
    client_show_progress(self->keepers->client, "");
    if (self->storing && is_idle(self))
        say_where(&self->storing->home, self->keepers->spec->resumed != NULL,
                  self->keepers->client);
    if (self->storing)
        task_release(&self->storing->task);
    for (int i = 0; i < self->incoming_count; i++) {
        stream_drop(&self->incoming[i]->stream);
        free_incoming(self->incoming[i]);
    }
    free(self->incoming);
    free(self->in_place_host);
}
