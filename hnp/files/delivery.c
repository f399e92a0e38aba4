#include "hnp/files/delivery.h"

#include <stdlib.h>
#include <string.h>

#include "hnp/files/broadcast.h"
#include "hnp/hosts/host.h"
#include "util/alloc.h"

enum {
    SHORT_MANIFEST = 32 << 10, /* a shorter one goes with the offer, to save a round trip */
    BROADCASTS_AT_ONCE = 3,    /* each takes some memory */
};

static const double PROGRESS_DELAY = 0.5;

struct destination {
    struct delivery *delivery;
    struct host *host;
    struct call offer;
    bool has_manifest;
    char *wanted; /* bitmap of the files that it lacks, until they are in a broadcast */
};

struct delivery {
    struct keeper_set *keepers;
    const struct sources *sources;
    int job;
    double since;
    struct destination *destinations;
    int destination_count, open_offers;
    struct broadcast **broadcasts;
    int broadcast_count;
    char *problem;
};

static size_t bits_size(const struct delivery *self)
{
    return (size_t)self->sources->shipped.manifest.count / 8 + 1;
}

/* Starts a broadcast of the entries whose bits are set, or of all entries if `bits` is NULL. */
static void add_broadcast(struct delivery *self, const struct keeper_list *keepers,
                          const struct manifest *all, const char *bits, int job)
{
    struct manifest chosen = {0};

    for (int i = 0; i < all->count; i++)
        if (bits == NULL || (bits[i / 8] >> i % 8 & 1))
            manifest_add_copy(&chosen, &all->entries[i]);
    *APPEND(self->broadcasts, self->broadcast_count) = broadcast_create(keepers, &chosen, job);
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

static void on_offer_reply(void *owner, const struct message *reply);

static void offer(struct destination *to, bool with_manifest)
{
    struct delivery *self = to->delivery;
    const struct bundle *shipped = &self->sources->shipped;
    const struct run_spec *spec = self->keepers->spec;
    struct message request = {
        .type = MSG_OFFER,
        .data = with_manifest ? shipped->packed : (struct bytes){0},
        .offer = {self->job, shipped->id.text, has_old_glibc(to->host, shipped->glibc),
                  uses_originals(self, to->host), spec->ship_cache, spec->ship_limit,
                  shipped->relocation},
    };

    to->has_manifest = with_manifest;
    self->open_offers++;
    call(&to->offer, &keepers_find(self->keepers, to->host)->peer, &request, NO_DEADLINE,
         on_offer_reply, to);
}

static void on_offer_reply(void *owner, const struct message *reply)
{
    struct destination *to = owner;
    struct delivery *self = to->delivery;

    self->open_offers--;
    if (reply->status == REPLY_LOST)
        return;
    if (reply->status == REPLY_NOT_FOUND && !to->has_manifest)
        offer(to, true);
    else if (reply->status == REPLY_OK && reply->data.size == bits_size(self))
        to->wanted = xmemdup(reply->data.start, reply->data.size);
    else if ((reply->status != REPLY_OK || reply->data.size) && !self->problem)
        self->problem = xasprintf("%s: %s", to->host->name,
                                  reply->problem ? reply->problem : "its keeper refused the files");
}

int delivery_check_host(const struct sources *sources, const struct host *host, struct error *err)
{
    const char *machine = sources->shipped.machine;

    if (machine && strcmp(machine, host->architecture) != 0)
        return fail(err,
                    "its architecture is %s, and the programs to ship are for %s; install them "
                    "there, and leave out --ship",
                    host->architecture, machine);
    return 0;
}

static int check_keepers(const struct keeper_list *keepers, const struct sources *sources,
                         struct error *err)
{
    for (int i = 0; i < keepers->count; i++) {
        const struct keeper_ref *keeper = keepers->items[i];

        if (delivery_check_host(sources, keeper->host, err) < 0)
            return fail(err, "%s: %s", keeper->host->name, err->text);
        if (keeper->preloads == PRELOADS_NONE && sources->lacks_preloads)
            return fail(err, "%s", sources->preloads_err.text);
    }
    return 0;
}

struct delivery *delivery_create(struct keeper_set *keepers, const struct keeper_list *chosen,
                                 const struct sources *sources, int job, struct error *err)
{
    if (check_keepers(chosen, sources, err) < 0)
        return NULL;
    struct delivery *self = xmalloc(sizeof *self);
    struct keeper_list fresh = {0};

    *self = (struct delivery){keepers, sources, job, keepers->client->context->now,
                              .destination_count = chosen->count};
    self->destinations = xcalloc((size_t)chosen->count, sizeof *self->destinations);
    for (int i = 0; i < chosen->count; i++) {
        struct destination *to = &self->destinations[i];

        *to = (struct destination){self, .host = chosen->items[i]->host};
        if (sources->shipped.manifest.count &&
            (!uses_originals(self, to->host) || run_starts_in_work(keepers->spec)))
            offer(to, sources->shipped.packed.size < SHORT_MANIFEST);
        if (sources->preloads.manifest.count && chosen->items[i]->preloads == PRELOADS_NONE)
            *APPEND(fresh.items, fresh.count) = chosen->items[i];
    }
    if (fresh.count)
        add_broadcast(self, &fresh, &sources->preloads.manifest, NULL, 0);
    free(fresh.items);
    return self;
}

void delivery_free(struct delivery *self)
{
    if (self == NULL)
        return;
    for (int i = 0; i < self->destination_count; i++) {
        call_cancel(&self->destinations[i].offer);
        free(self->destinations[i].wanted);
    }
    for (int i = 0; i < self->broadcast_count; i++)
        broadcast_free(self->broadcasts[i]);
    free(self->broadcasts);
    free(self->destinations);
    free(self->problem);
    free(self);
}

/* Starts one broadcast for `first` and all later destinations that lack the same files. */
static void send_wanted(struct delivery *self, struct destination *first)
{
    CLEANUP_FREE char *wanted = xmemdup(first->wanted, bits_size(self));
    struct keeper_list alike = {0};

    for (struct destination *to = first; to < self->destinations + self->destination_count; to++) {
        struct keeper_ref *keeper = keepers_find_active(self->keepers, to->host);

        if (to->wanted == NULL || memcmp(to->wanted, wanted, bits_size(self)) != 0)
            continue;
        if (keeper)
            *APPEND(alike.items, alike.count) = keeper;
        free(to->wanted);
        to->wanted = NULL;
    }
    if (alike.count)
        add_broadcast(self, &alike, &self->sources->shipped.manifest, wanted, self->job);
    free(alike.items);
}

static void show_progress(const struct delivery *self)
{
    struct client_ref *client = self->keepers->client;
    long long done = 0, total = 0;

    if (!client_progress_is_due(client, self->since + PROGRESS_DELAY))
        return;
    for (int i = 0; i < self->broadcast_count; i++)
        broadcast_add_progress(self->broadcasts[i], &done, &total);
    CLEANUP_FREE char *text =
        xasprintf("muster: sending files to %d host%s: %lld of %lld MiB", self->destination_count,
                  plural(self->destination_count), done >> 20, total >> 20);

    client_show_progress(client, text);
}

int delivery_advance(struct delivery *self, struct error *err)
{
    bool is_done = self->open_offers == 0;

    if (self->problem)
        return fail(err, "%s", self->problem);
    for (int i = 0; is_done && i < self->destination_count; i++)
        if (self->destinations[i].wanted)
            send_wanted(self, &self->destinations[i]);
    for (int i = 0, busy = 0; i < self->broadcast_count && busy < BROADCASTS_AT_ONCE; i++) {
        int result = broadcast_advance(self->broadcasts[i], err);

        if (result < 0)
            return -1;
        busy += result == 0;
        is_done &= result;
    }
    if (is_done)
        client_show_progress(self->keepers->client, "");
    else
        show_progress(self);
    return is_done;
}
