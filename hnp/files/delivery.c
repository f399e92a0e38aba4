#include "hnp/files/delivery.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "hnp/files/broadcast_queue.h"
#include "hnp/hosts/host.h"
#include "ship/archive/list_patch.h"
#include "ship/archive/wanted.h"
#include "util/alloc.h"

enum {
    SHORT_MANIFEST = 32 << 10 /* a shorter one goes with the offer, to save a round trip */
};

static const double PROGRESS_DELAY = 0.5;

/* A host answers for its directory only once it has the programs. */
enum parcel_kind {
    PARCEL_PROGRAMS,
    PARCEL_SSHFS,
    PARCEL_DIRECTORY,
    PARCEL_KIND_COUNT
};

/* One list of files, for one host. */
struct parcel {
    TAILQ_ENTRY(parcel) siblings; /* among those that wait to be offered */
    struct delivery *delivery;
    struct host *host;
    enum parcel_kind kind;
    int tree; /* for a directory: the job whose tree it needs; or 0 */
    struct call offer;
    bool has_manifest;
    bool was_deferred; /* to a host that shares a folder with it, or as its bases were spoiled */
};

TAILQ_HEAD(parcel_list, parcel);

/* The parcels of one kind. Files are sent once all have been answered, so that hosts can share a
 * broadcast, and after that the deferred ones are offered again. */
struct parcel_round {
    struct delivery *delivery;
    int count, unanswered;
    struct parcel_list deferred;
    struct broadcast_queue broadcasts;
    struct bytes patch;      /* of the list, for the last host that asked */
    struct digest patch_for; /* the hash of its sums */
};

struct delivery {
    struct keeper_set *keepers;
    struct sources *sources;
    int job, host_count;
    double since;
    struct parcel *parcels;
    int parcel_count;
    struct parcel_list unoffered;
    long offered_at; /* the ledger's version, which moves when a keeper's directory is free again */
    struct parcel_round rounds[PARCEL_KIND_COUNT];
    char *problem;
    struct host *failed_host; /* the one that `problem` names */
    bool is_too_large;
};

static struct parcel_round *round_of(const struct parcel *parcel)
{
    return &parcel->delivery->rounds[parcel->kind];
}

static const struct bundle *bundle_of(const struct parcel *parcel)
{
    return round_of(parcel)->broadcasts.bundle;
}

static bool may_defer(const struct parcel *parcel)
{
    return round_of(parcel)->count > 1 && !parcel->was_deferred;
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

static struct offer_message describe_tree(const struct parcel *parcel)
{
    const struct run_spec *spec = parcel->delivery->keepers->spec;
    const struct bundle *bundle = bundle_of(parcel);

    return (struct offer_message){round_of(parcel)->broadcasts.job,
                                  bundle->id.text,
                                  bundle->family.text,
                                  may_defer(parcel),
                                  has_old_glibc(parcel->host, bundle->found.glibc),
                                  uses_originals(parcel->delivery, parcel->host),
                                  spec->ship_cache,
                                  spec->ship_limit,
                                  bundle->found.relocation};
}

/* Hosts that share a home each keep a copy of their own, and so do other heads. */
static struct digest copy_key(const struct parcel *parcel)
{
    const char *directory = parcel->delivery->sources->listing.directory;
    CLEANUP_FREE char *text = xasprintf("%s %s %s", parcel->host->context->settings.hostname,
                                        parcel->host->name, directory ? directory : "");

    return digest_of(text, strlen(text));
}

static struct directory_message describe_directory(const struct parcel *parcel,
                                                   const struct keeper_ref *keeper, const char *key)
{
    const struct sources *sources = parcel->delivery->sources;
    const struct listing *listing = &sources->listing;
    const struct run_spec *spec = keeper->set->spec;

    if (!sources->mirrors)
        return (struct directory_message){0};
    if (parcel->was_deferred)
        return (struct directory_message){.is_resumed = true};
    return (struct directory_message){
        .tree = parcel->tree,
        .may_defer = may_defer(parcel),
        .sum = listing->files.id.text,
        .path = listing->directory,
        .spelled = spec->cwd,
        .proof = listing->proof,
        .rules = listing->rules,
        .key = key,
        .run_dir = spec->run_dir,
        .cache = spec->ship_cache,
        .limit_mib = spec->ship_limit,
        .renamed = listing->renamed,
        .is_head = host_is_local(parcel->host) && !run_writes_apart(spec),
        .is_partial = listing->is_partial,
        .is_too_large = listing->refusal != NULL,
        .is_outdated = keeper->newest_listing > sources->number,
        .has_old_programs = sources->has_changed,
        .generations = keeper->last_applied <= sources->applied ? keeper->generations : -1,
    };
}

static void on_reply(void *owner, const struct message *reply);

static void offer(struct parcel *parcel, struct keeper_ref *keeper, struct bytes manifest)
{
    struct message request = {.data = manifest};
    struct digest key = copy_key(parcel);

    request.type = parcel->kind == PARCEL_DIRECTORY ? MSG_DIRECTORY : MSG_OFFER;
    if (parcel->kind == PARCEL_DIRECTORY) {
        request.directory = describe_directory(parcel, keeper, key.text);
        keeper->updater = parcel->delivery;
        keeper->newest_listing = MAX(keeper->newest_listing, parcel->delivery->sources->number);
    } else {
        request.offer = describe_tree(parcel);
    }
    parcel->has_manifest = manifest.size > 0;
    call(&parcel->offer, &keeper->peer, &request, NO_DEADLINE, on_reply, parcel);
}

static void take_prepared(struct parcel *parcel, struct keeper_ref *keeper,
                          const struct message *reply)
{
    const struct prepared_reply *prepared = &reply->prepared;
    struct delivery *self = parcel->delivery;
    const struct strv *notes = &self->sources->listing.notes;

    keeper->is_in_place = prepared->is_in_place;
    self->is_too_large |= prepared->is_too_large && self->sources->listing.refusal;
    for (int i = 0; !prepared->is_in_place && i < notes->count; i++)
        if (client_is_news(self->keepers->client, notes->items[i]))
            client_say(self->keepers->client, "%s", notes->items[i]);
    if (reply->data.size == 0)
        keeper_ref_end_update(keeper, !prepared->is_too_large);
}

static void note_problem(struct delivery *self, struct host *host, const char *problem)
{
    if (self->problem)
        return;
    self->problem = xasprintf("%s: %s", host->name, problem);
    self->failed_host = host;
}

static void defer(struct parcel *parcel)
{
    parcel->was_deferred = true;
    TAILQ_INSERT_TAIL(&round_of(parcel)->deferred, parcel, siblings);
}

static void on_fell_short(void *owner, struct host *host)
{
    const struct parcel_round *round = owner;
    struct delivery *self = round->delivery;

    for (struct parcel *at = self->parcels; at < self->parcels + self->parcel_count; at++)
        if (at->host == host && round_of(at) == round)
            defer(at);
}

/* Hosts mostly have the same earlier list, so the last patch is kept. Far more sums than this list
 * has parts would only cost time. */
static struct bytes patch_for(const struct parcel *parcel, struct bytes sums)
{
    struct parcel_round *round = round_of(parcel);
    struct digest hash = digest_of(sums.start, sums.size);

    if (sums.size == 0 || sums.size > (size_t)bundle_of(parcel)->manifest.count)
        return bundle_of(parcel)->packed;
    if (strcmp(hash.text, round->patch_for.text) != 0) {
        free((char *)round->patch.start);
        round->patch = list_patch(bundle_of(parcel)->packed, sums);
        round->patch_for = hash;
    }
    return round->patch;
}

static void on_reply(void *owner, const struct message *reply)
{
    struct parcel *parcel = owner;
    struct delivery *self = parcel->delivery;
    struct keeper_ref *keeper = keepers_find(self->keepers, parcel->host);
    bool is_good =
        reply->status == REPLY_OK &&
        (reply->data.size == 0 || wanted_is_valid(reply->data, &bundle_of(parcel)->manifest));

    if (reply->status == REPLY_NOT_FOUND && !parcel->has_manifest) {
        offer(parcel, keeper, patch_for(parcel, reply->data));
        return;
    }
    round_of(parcel)->unanswered--;
    if (reply->status == REPLY_DUPLICATE && may_defer(parcel)) {
        defer(parcel);
        return;
    }
    if (is_good && reply->data.size)
        broadcast_queue_add(&round_of(parcel)->broadcasts, parcel->host, reply->data);
    if (is_good && parcel->kind == PARCEL_DIRECTORY)
        take_prepared(parcel, keeper, reply);
    if (!is_good && reply->status != REPLY_LOST)
        note_problem(self, parcel->host,
                     reply->problem ? reply->problem : "its keeper refused the files");
}

int delivery_check_host(const struct sources *sources, const struct host *host, struct error *err)
{
    const char *machine = sources->first->shipped.machine;

    if (machine && strcmp(machine, host->architecture) != 0)
        return fail(
            err,
            "its architecture is %s, and the programs to ship were built for another machine, %s; "
            "build them there, and use --sync in place of --ship",
            host->architecture, machine);
    return 0;
}

static int check_keepers(const struct keeper_list *keepers, const struct sources *sources,
                         struct error *err)
{
    for (int i = 0; i < keepers->count; i++) {
        const struct keeper_ref *keeper = keepers->items[i];

        if (!keeper->has_directory && sources->lacks_preloads)
            return fail(err, "%s", sources->preloads_err.text);
    }
    return 0;
}

static void add_parcel(struct delivery *self, struct host *host, enum parcel_kind kind, int tree)
{
    *APPEND(self->parcels, self->parcel_count) =
        (struct parcel){.delivery = self, host, kind, tree};
    self->rounds[kind].count++;
    self->rounds[kind].unanswered++;
}

/* What comes home to a folder for each host is not sent back, so such a copy is made only once. */
static void add_parcels(struct delivery *self, const struct keeper_ref *keeper)
{
    const struct sources *first = self->sources->first;
    const struct run_spec *spec = self->keepers->spec;
    const char *machine = first->sshfs.machine;
    bool sends_programs =
        first->shipped.manifest.count &&
        (!uses_originals(self, keeper->host) || run_writes_apart(spec) || run_starts_in_work(spec));
    bool sends_sshfs = first->sshfs.manifest.count && !host_is_local(keeper->host) &&
                       !keeper->has_directory &&
                       (machine == NULL || strcmp(machine, keeper->host->architecture) == 0);
    bool is_updated = spec->mirrors && (run_results(spec) == RESULTS_MERGED || keeper->is_in_place);

    if (sends_programs)
        add_parcel(self, keeper->host, PARCEL_PROGRAMS, 0);
    if (sends_sshfs)
        add_parcel(self, keeper->host, PARCEL_SSHFS, 0);
    if (is_updated || (!keeper->has_directory && (spec->mirrors || first->preloads.manifest.count)))
        add_parcel(self, keeper->host, PARCEL_DIRECTORY,
                   sends_sshfs                       ? SSHFS_JOB
                   : sends_programs && !spec->mounts ? self->job
                                                     : 0);
}

static void begin_round(struct delivery *self, enum parcel_kind kind, const struct bundle *bundle,
                        int job)
{
    struct parcel_round *round = &self->rounds[kind];

    round->delivery = self;
    round->broadcasts = (struct broadcast_queue){self->keepers, self->sources, bundle, job,
                                                 .handler = {round, on_fell_short}};
    TAILQ_INIT(&round->deferred);
}

struct delivery *delivery_create(struct keeper_set *keepers, const struct keeper_list *chosen,
                                 struct sources *sources, int job, struct error *err)
{
    if (check_keepers(chosen, sources, err) < 0)
        return NULL;
    struct delivery *self = xmalloc(sizeof *self);

    *self = (struct delivery){
        keepers,         sources, job, chosen->count, .since = keepers->client->context->now,
        .offered_at = -1};
    begin_round(self, PARCEL_PROGRAMS, &sources->first->shipped, job);
    begin_round(self, PARCEL_SSHFS, &sources->first->sshfs, SSHFS_JOB);
    begin_round(self, PARCEL_DIRECTORY,
                sources->mirrors ? &sources->listing.files : &sources->first->preloads, 0);
    for (int i = 0; i < chosen->count; i++) {
        if (delivery_check_host(sources, chosen->items[i]->host, err) < 0)
            note_problem(self, chosen->items[i]->host, err->text);
        add_parcels(self, chosen->items[i]);
    }
    TAILQ_INIT(&self->unoffered);
    for (int i = 0; i < self->parcel_count; i++)
        TAILQ_INSERT_TAIL(&self->unoffered, &self->parcels[i], siblings);
    return self;
}

void delivery_free(struct delivery *self)
{
    if (self == NULL)
        return;
    for (struct parcel *at = self->parcels; at && at < self->parcels + self->parcel_count; at++) {
        struct keeper_ref *keeper = keepers_find(self->keepers, at->host);

        call_cancel(&at->offer);
        if (keeper == NULL || keeper->updater != self)
            continue;
        peer_send(&keeper->peer,
                  &(struct message){.type = MSG_DIRECTORY, .directory.is_withdrawn = true});
        keeper_ref_end_update(keeper, false);
    }
    for (int kind = 0; kind < PARCEL_KIND_COUNT; kind++) {
        broadcast_queue_clear(&self->rounds[kind].broadcasts);
        free((char *)self->rounds[kind].patch.start);
    }
    free(self->parcels);
    free(self->problem);
    free(self);
}

/* One job at a time prepares a keeper's directory. Returns false if the parcel must wait for that.
 */
static bool make_offer(struct delivery *self, struct parcel *parcel)
{
    struct keeper_ref *keeper = keepers_find_active(self->keepers, parcel->host);
    bool is_directory = parcel->kind == PARCEL_DIRECTORY,
         is_preload = is_directory && !self->sources->mirrors;
    struct bytes packed = bundle_of(parcel)->packed;

    if (keeper == NULL || (is_preload && keeper->has_directory))
        round_of(parcel)->unanswered--;
    else if (is_directory && keeper->updater)
        return false;
    else
        offer(parcel, keeper,
              packed.size < SHORT_MANIFEST || is_preload ? packed : (struct bytes){0});
    return true;
}

static void make_offers(struct delivery *self)
{
    long version = self->keepers->client->context->ledger_version;

    if (self->offered_at == version)
        return;
    self->offered_at = version;
    EACH (parcel, &self->unoffered)
        if (make_offer(self, parcel))
            TAILQ_REMOVE(&self->unoffered, parcel, siblings);
}

/* The host may have a new keeper by now, which was never offered the files. */
static void offer_deferred(struct delivery *self, struct parcel_round *round)
{
    EACH (parcel, &round->deferred) {
        struct keeper_ref *keeper = keepers_find_active(self->keepers, parcel->host);

        TAILQ_REMOVE(&round->deferred, parcel, siblings);
        if (keeper && (parcel->kind != PARCEL_DIRECTORY || keeper->updater == self)) {
            round->unanswered++;
            offer(parcel, keeper, (struct bytes){0});
        }
    }
}

static int advance_round(struct delivery *self, struct parcel_round *round, struct error *err)
{
    int result = round->unanswered ? 0 : broadcast_queue_advance(&round->broadcasts, err);

    if (result > 0)
        offer_deferred(self, round);
    return result > 0 ? round->unanswered == 0 : result;
}

static void show_progress(const struct delivery *self)
{
    struct client_ref *client = self->keepers->client;
    long long done = 0, total = 0;

    if (!client_progress_is_due(client, self->since + PROGRESS_DELAY))
        return;
    for (int kind = 0; kind < PARCEL_KIND_COUNT; kind++) {
        done += broadcast_queue_done(&self->rounds[kind].broadcasts);
        total += self->rounds[kind].broadcasts.total;
    }
    CLEANUP_FREE char *text =
        xasprintf("muster: sending files to %d host%s: %lld of %lld MiB", self->host_count,
                  plural(self->host_count), done >> 20, total >> 20);

    client_show_progress(client, text);
}

struct host *delivery_failed_host(const struct delivery *self)
{
    return self->failed_host;
}

bool delivery_is_too_large(const struct delivery *self)
{
    return self->is_too_large;
}

int delivery_advance(struct delivery *self, struct error *err)
{
    bool is_done = true;

    if (self->problem || self->is_too_large)
        return fail(err, "%s", self->problem ? self->problem : "the directory is too large");
    make_offers(self);
    for (int kind = 0; kind < PARCEL_KIND_COUNT; kind++) {
        int result = advance_round(self, &self->rounds[kind], err);

        if (result < 0)
            return -1;
        is_done &= result;
    }
    if (is_done)
        client_show_progress(self->keepers->client, "");
    else
        show_progress(self);
    return is_done;
}
