#include "hnp/files/delivery.h"

#include <stdlib.h>
#include <string.h>

#include "hnp/files/feed.h"
#include "hnp/hosts/host.h"
#include "util/alloc.h"

enum {
    SHORT_MANIFEST = 32 << 10, /* goes with the offer, to save a round trip */
    FEEDS_AT_ONCE = 3,         /* each takes some memory */
};

static const double PROGRESS_DELAY = 0.5;

struct destination {
    struct host *host;
    bool gets_preloads; /* from this delivery, until it has them */
    int recipient;      /* its number in their feed */
    int awaited;        /* the id of its offer */
    bool has_manifest;
    char *wanted; /* the bits of its reply, until it is in a feed */
};

struct delivery {
    struct keeper_set *keepers;
    const struct sources *sources;
    int job;
    double since;
    struct destination *destinations;
    int destination_count;
    struct feed *preloads, **feeds; /* the second has all, the first too */
    int feed_count;
    char *problem;
};

struct delivery *delivery_create(struct keeper_set *keepers, const struct sources *sources, int job)
{
    return xmemdup(
        &(struct delivery){keepers, sources, job, .since = keepers->client->context->now},
        sizeof(struct delivery));
}

static size_t bits_size(const struct delivery *self)
{
    return (size_t)self->sources->shipped.manifest.count / 8 + 1;
}

/* Of the entries whose bits are set, or with no `bits` of all. */
static struct feed *add_feed(struct delivery *self, const struct manifest *all, const char *bits,
                             int job)
{
    struct manifest chosen = {0};

    for (int i = 0; i < all->count; i++)
        if (bits == NULL || (bits[i / 8] >> i % 8 & 1))
            manifest_add_copy(&chosen, &all->entries[i]);
    return *APPEND(self->feeds, self->feed_count) = feed_create(self->keepers, &chosen, job);
}

static bool has_old_glibc(const struct host *host, int needed)
{
    return needed &&
           (!starts_with(host->glibc, "2.") || strtol(host->glibc + 2, NULL, 10) < needed);
}

static bool uses_originals(const struct delivery *self, const struct host *host)
{
    return host_is_local(host) && !self->sources->has_changed;
}

static void offer(struct delivery *self, struct destination *to, struct keeper_ref *keeper,
                  bool with_manifest)
{
    const struct bundle *shipped = &self->sources->shipped;
    const struct run_spec *spec = self->keepers->spec;
    bool is_head = uses_originals(self, to->host);

    to->awaited = context_next_id(to->host->context);
    to->has_manifest = with_manifest;
    keeper_ref_send(
        keeper, &(struct message){
                    .type = MSG_OFFER,
                    .id = to->awaited,
                    .data = with_manifest ? shipped->packed : (struct bytes){0},
                    .offer = {self->job, shipped->id.text, has_old_glibc(to->host, shipped->glibc),
                              is_head, spec->ship_cache, spec->ship_limit, shipped->relocation},
                });
}

int delivery_check_host(const struct sources *sources, const struct host *host, struct error *err)
{
    const char *machine = sources->shipped.machine;

    if (host_has_old_daemon(host))
        return fail(err, "its muster is too old to be sent files; drop --daemon-path or install "
                         "this version there");
    if (machine && strcmp(machine, host->architecture) != 0)
        return fail(err,
                    "its architecture is %s, and the programs to ship are for %s; install them "
                    "there, and leave out --ship",
                    host->architecture, machine);
    return 0;
}

int delivery_add_host(struct delivery *self, struct keeper_ref *keeper, struct error *err)
{
    struct destination *to = APPEND(self->destinations, self->destination_count);
    const struct sources *sources = self->sources;

    to->host = keeper->host;
    if (delivery_check_host(sources, to->host, err) < 0)
        return fail(err, "%s: %s", to->host->name, err->text);
    if (sources->shipped.manifest.count &&
        (!uses_originals(self, to->host) || run_starts_in_work(self->keepers->spec)))
        offer(self, to, keeper, sources->shipped.packed.size < SHORT_MANIFEST);
    if (keeper->preloads == PRELOADS_NONE && sources->lacks_preloads)
        return fail(err, "%s", sources->preloads_err.text);
    to->gets_preloads = sources->preloads.manifest.count && keeper->preloads == PRELOADS_NONE;
    if (to->gets_preloads && self->preloads == NULL)
        self->preloads = add_feed(self, &sources->preloads.manifest, NULL, 0);
    if (to->gets_preloads) {
        keeper_ref_set_preloads(keeper, PRELOADS_COMING);
        to->recipient = feed_add_host(self->preloads, to->host);
    }
    return 0;
}

static struct keeper_ref *keeper_of(const struct delivery *self, const struct destination *to)
{
    return keepers_find_active(self->keepers, to->host);
}

/* The host's next keeper is another job's to fill. */
void delivery_drop_keeper(struct delivery *self, const struct keeper_ref *keeper)
{
    for (int i = 0; i < self->destination_count; i++)
        if (self->destinations[i].host == keeper->host)
            self->destinations[i].gets_preloads = false;
}

void delivery_free(struct delivery *self)
{
    if (self == NULL)
        return;
    for (struct destination *to = self->destinations;
         to < self->destinations + self->destination_count; to++) {
        if (to->gets_preloads && keeper_of(self, to))
            keeper_ref_end(keeper_of(self, to));
        free(to->wanted);
    }
    for (int i = 0; i < self->feed_count; i++)
        feed_free(self->feeds[i]);
    free(self->feeds);
    free(self->destinations);
    free(self->problem);
    free(self);
}

static void take_reply(struct delivery *self, struct destination *to, struct keeper_ref *keeper,
                       const struct message *reply)
{
    to->awaited = 0;
    if (reply->reply.status == REPLY_NOT_FOUND && !to->has_manifest)
        offer(self, to, keeper, true);
    else if (reply->reply.status == REPLY_OK && reply->data.size == bits_size(self))
        to->wanted = xmemdup(reply->data.start, reply->data.size);
    else if ((reply->reply.status != REPLY_OK || reply->data.size) && !self->problem)
        self->problem =
            xasprintf("%s: %s", to->host->name,
                      reply->reply.text ? reply->reply.text : "its keeper refused the files");
}

bool delivery_take(struct delivery *self, struct keeper_ref *keeper, const struct message *message)
{
    for (int i = 0; message->type == MSG_STORED && i < self->feed_count; i++)
        if (feed_take_stored(self->feeds[i], keeper->host, &message->file))
            return true;
    for (int i = 0; message->type == MSG_REPLY && message->id && i < self->destination_count; i++) {
        if (self->destinations[i].host == keeper->host &&
            self->destinations[i].awaited == message->id) {
            take_reply(self, &self->destinations[i], keeper, message);
            return true;
        }
    }
    return false;
}

static void feed_the_wanting(struct delivery *self)
{
    struct table feeds = {0}; /* by the hash of what they carry */

    for (struct destination *to = self->destinations;
         to < self->destinations + self->destination_count; to++) {
        if (to->wanted == NULL)
            continue;
        struct digest key = digest_of(to->wanted, bits_size(self));

        if (table_get(&feeds, key.text) == NULL)
            table_put(&feeds, key.text,
                      add_feed(self, &self->sources->shipped.manifest, to->wanted, self->job));
        feed_add_host(table_get(&feeds, key.text), to->host);
        free(to->wanted);
        to->wanted = NULL;
    }
    table_clear(&feeds, NULL);
}

/* Host by host, so that one which is slow or lost does not cost the others their keepers. */
static void note_preloaded(struct delivery *self)
{
    for (struct destination *to = self->destinations;
         to < self->destinations + self->destination_count; to++) {
        if (!to->gets_preloads || !feed_is_stored(self->preloads, to->recipient))
            continue;
        if (keeper_of(self, to))
            keeper_ref_set_preloads(keeper_of(self, to), PRELOADS_THERE);
        to->gets_preloads = false;
        context_ledger_changed(to->host->context); /* other jobs may be waiting for the host */
    }
}

static void show_progress(const struct delivery *self)
{
    struct client_ref *client = self->keepers->client;
    long long done = 0, total = 0;

    if (!client_progress_is_due(client, self->since + PROGRESS_DELAY))
        return;
    for (int i = 0; i < self->feed_count; i++)
        feed_add_progress(self->feeds[i], &done, &total);
    char *text =
        xasprintf("muster: sending files to %d host%s: %lld of %lld MiB", self->destination_count,
                  plural(self->destination_count), done >> 20, total >> 20);

    client_show_progress(client, text);
    free(text);
}

static bool awaits_reply(const struct delivery *self)
{
    for (const struct destination *to = self->destinations;
         to < self->destinations + self->destination_count; to++)
        if (to->awaited && keeper_of(self, to))
            return true;
    return false;
}

int delivery_advance(struct delivery *self, struct error *err)
{
    bool is_done = !awaits_reply(self);

    if (self->problem)
        return fail(err, "%s", self->problem);
    if (is_done)
        feed_the_wanting(self);
    for (int i = 0, busy = 0; i < self->feed_count && busy < FEEDS_AT_ONCE; i++) {
        int result = feed_advance(self->feeds[i], err);

        busy += result == 0;

        if (result < 0)
            return -1;
        is_done &= result;
    }
    note_preloaded(self);
    if (is_done)
        client_show_progress(self->keepers->client, "");
    else
        show_progress(self);
    return is_done;
}
