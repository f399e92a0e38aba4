#include "hnp/files/delivery.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "hnp/files/broadcast.h"
#include "hnp/hosts/host.h"
#include "ship/archive/packer.h"
#include "util/alloc.h"

enum {
    SHORT_MANIFEST = 32 << 10, /* a shorter one goes with the offer, to save a round trip */
    BROADCASTS_AT_ONCE = 3,    /* each takes some memory */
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
    struct delivery *delivery;
    struct host *host;
    enum parcel_kind kind;
    int tree; /* for a directory: the job whose tree it needs; or 0 */
    struct call offer;
    bool is_offered, has_manifest;
    char *wanted; /* bitmap of the files that it lacks, until they are in a broadcast */
};

struct delivery {
    struct keeper_set *keepers;
    struct sources *sources;
    int job, host_count;
    double since;
    struct parcel *parcels;
    int parcel_count;
    int unanswered[PARCEL_KIND_COUNT];
    struct broadcast **broadcasts;
    int broadcast_count;
    char *problem;
    struct host *failed_host; /* the one that `problem` names */
    bool is_too_large;
};

static const struct bundle *bundle_of(const struct parcel *parcel)
{
    const struct sources *sources = parcel->delivery->sources;

    if (parcel->kind == PARCEL_DIRECTORY)
        return sources->mirrors ? &sources->listing.files : &sources->first->preloads;
    return parcel->kind == PARCEL_SSHFS ? &sources->first->sshfs : &sources->first->shipped;
}

static int job_of(const struct parcel *parcel)
{
    return parcel->kind == PARCEL_PROGRAMS ? parcel->delivery->job
           : parcel->kind == PARCEL_SSHFS  ? SSHFS_JOB
                                           : 0;
}

static size_t bits_size(const struct parcel *parcel)
{
    return bitmap_size(bundle_of(parcel)->manifest.count);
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

    return (struct offer_message){job_of(parcel),
                                  bundle->id.text,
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
    return (struct directory_message){
        .tree = parcel->tree,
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
        .is_head = host_is_local(parcel->host) && spec->collect == NULL,
        .is_partial = listing->is_partial,
        .is_too_large = listing->refusal != NULL,
        .is_outdated = keeper->newest_listing > sources->number,
        .has_old_programs = sources->has_changed,
        .generations = keeper->last_applied <= sources->applied ? keeper->generations : -1,
    };
}

static void on_reply(void *owner, const struct message *reply);

static void offer(struct parcel *parcel, struct keeper_ref *keeper, bool with_manifest)
{
    struct message request = {.data =
                                  with_manifest ? bundle_of(parcel)->packed : (struct bytes){0}};
    struct digest key = copy_key(parcel);

    request.type = parcel->kind == PARCEL_DIRECTORY ? MSG_DIRECTORY : MSG_OFFER;
    if (parcel->kind == PARCEL_DIRECTORY) {
        request.directory = describe_directory(parcel, keeper, key.text);
        keeper->updater = parcel->delivery;
        keeper->newest_listing = MAX(keeper->newest_listing, parcel->delivery->sources->number);
    } else {
        request.offer = describe_tree(parcel);
    }
    parcel->is_offered = true;
    parcel->has_manifest = with_manifest;
    call(&parcel->offer, &keeper->peer, &request, NO_DEADLINE, on_reply, parcel);
}

static void take_prepared(struct parcel *parcel, struct keeper_ref *keeper,
                          const struct prepared_reply *prepared)
{
    struct delivery *self = parcel->delivery;
    const struct strv *notes = &self->sources->listing.notes;

    keeper->is_in_place = prepared->is_in_place;
    self->is_too_large |= prepared->is_too_large && self->sources->listing.refusal;
    for (int i = 0; !prepared->is_in_place && i < notes->count; i++)
        if (client_is_news(self->keepers->client, notes->items[i]))
            client_say(self->keepers->client, "%s", notes->items[i]);
    if (parcel->wanted == NULL)
        keeper_ref_end_update(keeper, !prepared->is_too_large);
}

static void note_problem(struct delivery *self, struct host *host, const char *problem)
{
    if (self->problem)
        return;
    self->problem = xasprintf("%s: %s", host->name, problem);
    self->failed_host = host;
}

static void on_reply(void *owner, const struct message *reply)
{
    struct parcel *parcel = owner;
    struct delivery *self = parcel->delivery;
    struct keeper_ref *keeper = keepers_find(self->keepers, parcel->host);
    bool is_good = reply->status == REPLY_OK &&
                   (reply->data.size == 0 || reply->data.size == bits_size(parcel));

    if (reply->status == REPLY_NOT_FOUND && !parcel->has_manifest) {
        offer(parcel, keeper, true);
        return;
    }
    self->unanswered[parcel->kind]--;
    if (is_good && reply->data.size)
        parcel->wanted = xmemdup(reply->data.start, reply->data.size);
    if (is_good && parcel->kind == PARCEL_DIRECTORY)
        take_prepared(parcel, keeper, &reply->prepared);
    if (!is_good && reply->status != REPLY_LOST)
        note_problem(self, parcel->host,
                     reply->problem ? reply->problem : "its keeper refused the files");
}

int delivery_check_host(const struct sources *sources, const struct host *host, struct error *err)
{
    const char *machine = sources->first->shipped.machine;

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

        if (!keeper->has_directory && sources->lacks_preloads)
            return fail(err, "%s", sources->preloads_err.text);
    }
    return 0;
}

static void add_parcel(struct delivery *self, struct host *host, enum parcel_kind kind, int tree)
{
    *APPEND(self->parcels, self->parcel_count) = (struct parcel){self, host, kind, .tree = tree};
    self->unanswered[kind]++;
}

/* What comes home to a folder for each host is not sent back, so such a copy is made only once. */
static void add_parcels(struct delivery *self, const struct keeper_ref *keeper)
{
    const struct sources *first = self->sources->first;
    const struct run_spec *spec = self->keepers->spec;
    const char *machine = first->sshfs.machine;
    bool sends_programs =
        first->shipped.manifest.count &&
        (!uses_originals(self, keeper->host) || spec->collect || run_starts_in_work(spec));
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

struct delivery *delivery_create(struct keeper_set *keepers, const struct keeper_list *chosen,
                                 struct sources *sources, int job, struct error *err)
{
    if (check_keepers(chosen, sources, err) < 0)
        return NULL;
    struct delivery *self = xmalloc(sizeof *self);

    *self = (struct delivery){keepers, sources, job, chosen->count,
                              .since = keepers->client->context->now};
    for (int i = 0; i < chosen->count; i++) {
        if (delivery_check_host(sources, chosen->items[i]->host, err) < 0)
            note_problem(self, chosen->items[i]->host, err->text);
        add_parcels(self, chosen->items[i]);
    }
    return self;
}

void delivery_free(struct delivery *self)
{
    if (self == NULL)
        return;
    for (struct parcel *at = self->parcels; at && at < self->parcels + self->parcel_count; at++) {
        struct keeper_ref *keeper = keepers_find(self->keepers, at->host);

        call_cancel(&at->offer);
        free(at->wanted);
        if (keeper == NULL || keeper->updater != self)
            continue;
        peer_send(&keeper->peer,
                  &(struct message){.type = MSG_DIRECTORY, .directory.is_withdrawn = true});
        keeper_ref_end_update(keeper, false);
    }
    for (int i = 0; i < self->broadcast_count; i++)
        broadcast_free(self->broadcasts[i]);
    free(self->broadcasts);
    free(self->parcels);
    free(self->problem);
    free(self);
}

/* One job at a time prepares a keeper's directory. */
static void make_offer(struct delivery *self, struct parcel *parcel)
{
    struct keeper_ref *keeper = keepers_find_active(self->keepers, parcel->host);
    bool is_directory = parcel->kind == PARCEL_DIRECTORY;

    if (keeper == NULL || (is_directory && !self->sources->mirrors && keeper->has_directory)) {
        parcel->is_offered = true;
        self->unanswered[parcel->kind]--;
    } else if (!is_directory || keeper->updater == NULL) {
        offer(parcel, keeper,
              bundle_of(parcel)->packed.size < SHORT_MANIFEST ||
                  (is_directory && !self->sources->mirrors));
    }
}

static void name_largest(struct delivery *self, const struct bundle *bundle, const char *wanted)
{
    CLEANUP_FREE char *text = bundle_name_largest(bundle, wanted);

    if (text && client_is_news(self->keepers->client, "the largest packages"))
        client_say(self->keepers->client, "%s", text);
}

/* Starts one broadcast for `first` and all later parcels whose hosts lack the same files. */
static void send_wanted(struct delivery *self, struct parcel *first)
{
    CLEANUP_FREE char *wanted = xmemdup(first->wanted, bits_size(first));
    struct keeper_list alike = {0};

    for (struct parcel *at = first; at < self->parcels + self->parcel_count; at++) {
        struct keeper_ref *keeper = keepers_find_active(self->keepers, at->host);

        if (at->kind != first->kind || !at->wanted ||
            memcmp(at->wanted, wanted, bits_size(first)) != 0)
            continue;
        if (keeper)
            *APPEND(alike.items, alike.count) = keeper;
        free(at->wanted);
        at->wanted = NULL;
    }
    if (alike.count && first->kind == PARCEL_PROGRAMS)
        name_largest(self, bundle_of(first), wanted);
    if (alike.count)
        *APPEND(self->broadcasts, self->broadcast_count) = broadcast_create(
            &alike, self->sources, &bundle_of(first)->manifest, wanted, job_of(first));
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
    for (int i = 0; i < self->parcel_count; i++)
        if (!self->parcels[i].is_offered)
            make_offer(self, &self->parcels[i]);
    for (struct parcel *at = self->parcels; at && at < self->parcels + self->parcel_count; at++) {
        is_done &= self->unanswered[at->kind] == 0;
        if (at->wanted && self->unanswered[at->kind] == 0)
            send_wanted(self, at);
    }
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
