#include "hnp/launch/place.h"

#include <stdlib.h>
#include <sys/param.h>

#include "hnp/launch/attempts.h"
#include "hnp/launch/readiness.h"
#include "hnp/report/display.h"
#include "mapper/steps/adapt.h"
#include "util/status.h"

/* How long a spawn waits for room: a parent often spawns again the moment it has disconnected from
 * its last children, before they reach MPI_Finalize. Ranks that have reached it get longer. */
static const double SECONDS_FOR_ANY_RANK = 3, SECONDS_FOR_FINISHING_RANKS = 30;

enum outcome {
    PLACED,
    NO_ROOM,
    HOSTS_NOT_READY,
};

struct draft {
    struct map_request request; /* a copy of the job's, whose sizes and host lists may differ */
    struct pool pool;
    bool lacks_hosts; /* so that no size would do */
    struct map *map;  /* NULL when refused */
    struct error why;
};

static bool remap(struct draft *draft)
{
    map_free(draft->map);
    draft->map = draft->lacks_hosts
                     ? NULL
                     : map_job(&draft->request, draft->pool.items, draft->pool.count, &draft->why);
    return draft->map != NULL;
}

/* Gives a program with `soft` sizes the largest that fits beside the others. */
static void grow_soft(struct draft *draft, const struct ints *soft, int *size)
{
    int fits = 0, too_many = soft->count;

    while (too_many - fits > 1) {
        int middle = (fits + too_many) / 2;

        *size = soft->items[middle];
        *(remap(draft) ? &fits : &too_many) = middle;
    }
    *size = soft->items[fits];
}

static bool fits_in_slots(struct draft *draft)
{
    bool fits = remap(draft);

    for (int i = 0; fits && i < draft->map->host_count; i++)
        fits = !draft->map->hosts[i].oversubscribed || draft->map->hosts[i].rank_count == 0;
    return fits;
}

/* For -n MIN:MAX, where `size` begins as MIN. Only MIN itself may oversubscribe. */
static void grow_elastic(struct draft *draft, int most, int *size)
{
    int fits = *size, too_many = most + 1;

    /* Doubling first keeps a huge MAX from costing a huge map. */
    while (too_many - fits > 1) {
        *size = MIN(2 * fits, (fits + too_many) / 2);
        *(fits_in_slots(draft) ? &fits : &too_many) = *size;
    }
    *size = fits;
}

/* A job without -n keeps the size that it first had. As that came from its host list, a restart
 * must get as many ranks from what is left of the list: -H a,b does not put both on a. */
static void keep_size(const struct job *job, enum outlook outlook, struct draft *draft)
{
    int size = job->run->size;
    bool is_idle =
        outlook & (OUTLOOK_IDLE | OUTLOOK_RESTARTED) || !job->request->context->settings.cluster;

    if (job->is_restart && is_idle && remap(draft) && draft->map->rank_count < size) {
        draft->lacks_hosts = true;
        error_set(&draft->why, "the hosts that are there make fewer than its %d ranks", size);
    }
    draft->request.programs[0].rank_count = size;
    if (remap(draft))
        draft->map->why_count = job->is_restart
                                    ? "as many as the first attempt had"
                                    : "as many as the cluster had room for when the run came";
}

static void choose_sizes(const struct job_spec *spec, struct draft *draft)
{
    struct map_program *programs = draft->request.programs;
    int count = spec->request.program_count;

    for (int i = 0; i < count; i++)
        if (spec->programs[i].soft.count)
            programs[i].rank_count = spec->programs[i].soft.items[0];
    for (int i = 0; i < count; i++) {
        if (spec->programs[i].soft.count)
            grow_soft(draft, &spec->programs[i].soft, &programs[i].rank_count);
        if (programs[i].most_ranks)
            grow_elastic(draft, programs[i].most_ranks, &programs[i].rank_count);
    }
    remap(draft);
}

static void draft_map(const struct job *job, enum outlook outlook, struct draft *draft)
{
    struct pool *pool = &draft->pool;

    *draft = (struct draft){0};
    map_request_copy(&draft->request, &job->spec.request);
    pool_init(pool, job, outlook);
    error_set(&draft->why, "no host is up; see --status, or add one with --add-host");
    draft->lacks_hosts =
        pool->count == 0 || (job_adapts(job) && request_adapt(&draft->request, pool->items,
                                                              pool->count, &draft->why) < 0);
    if (!job->spawned && job->run->size && draft->request.programs[0].rank_count == 0)
        keep_size(job, outlook, draft);
    else
        choose_sizes(&job->spec, draft);
}

static void draft_free(struct draft *draft)
{
    map_free(draft->map);
    pool_clear(&draft->pool);
    map_request_clear(&draft->request);
}

/* How many ranks the job would get: 0 if it would be refused. */
static int forecast(const struct job *job, enum outlook outlook, struct error *why)
{
    struct draft draft;

    draft_map(job, outlook, &draft);
    int size = draft.map ? draft.map->rank_count : 0;
    if (size == 0)
        *why = draft.why;
    draft_free(&draft);
    return size;
}

/* Maps the job if that gives it at least `least` ranks. */
static enum outcome take_room(struct job *job, enum outlook outlook, int least, struct error *why)
{
    struct draft draft;
    enum outcome outcome = NO_ROOM;

    draft_map(job, outlook, &draft);
    if (draft.map == NULL)
        *why = draft.why;
    else if (draft.map->rank_count >= least)
        outcome = readiness_check(job, draft.map, &draft.pool) ? PLACED : HOSTS_NOT_READY;
    if (outcome == PLACED) {
        job_set_map(job, draft.map, draft.pool.hosts, draft.pool.lent);
        draft.map = NULL;
    }
    draft_free(&draft);
    return outcome;
}

/* `outlook` is the one under which the job has just failed to fit. */
static void refuse(struct job *job, enum outlook outlook, const struct error *why)
{
    struct draft draft = {0};
    struct error ignored;

    if (display_wants_refusals(job))
        draft_map(job, outlook, &draft);
    if (draft.pool.count > 0 && !draft.lacks_hosts && draft.map == NULL &&
        request_check(&draft.request, &ignored) == 0) {
        draft.map = map_refused(&draft.request, draft.pool.items, draft.pool.count);
        display_refusal(job, draft.map);
    }
    draft_free(&draft);
    job_refuse(job, job->has_skipped ? STATUS_HOST_LOST : STATUS_REFUSED, "%s", why->text);
}

static bool names_hosts(const struct job *job)
{
    for (int i = 0; i < job->spec.request.program_count; i++)
        if (job->spec.request.programs[i].hosts.count)
            return true;
    return false;
}

/* Returns whether the job waits for lost or silent hosts that would give it room. */
static bool reconnect_hosts(struct job *job, enum outlook outlook)
{
    struct draft draft = {0};

    if (!names_hosts(job))
        draft_map(job, outlook | OUTLOOK_REPAIRED, &draft);
    bool waits = draft.map && readiness_reconnect(job, &draft.pool);

    if (!waits)
        job_await_host(job, NULL);
    draft_free(&draft);
    return waits;
}

static bool is_finishing(const struct job *job)
{
    return (job->map && job_is_killing(job)) || job->finalized > 0;
}

/* Under --reconnect, an outage must not cost a spawn the slots that were freed behind it. */
static bool may_lack_news(const struct job *job)
{
    if (job->request->context->settings.reconnect == 0)
        return false;
    EACH_KEEPER (keeper, &job->request->keepers)
        if (ranks_on_host(job->request, keeper->host) &&
            !host_has_reported_since(keeper->host, job->since + SECONDS_FOR_ANY_RANK))
            return true;
    return false;
}

static bool has_waited_enough(const struct job *job)
{
    struct context *context = job->request->context;

    if (!context_is_due(context, job->since + SECONDS_FOR_ANY_RANK) || may_lack_news(job))
        return false;
    EACH (other, &job->run->jobs)
        if (is_finishing(other))
            return context_is_due(context, job->since + SECONDS_FOR_FINISHING_RANKS);
    return true;
}

static void note_try(struct job *job, int size)
{
    struct context *context = job->request->context;

    job->next_try_at = context->now + pause_for_pass(size + job->request->list->registry->count);
    job->tried_at = context->ledger_version;
}

/* Spawns do not queue: their parents hold slots, and could wait for each other for ever. But one
 * that needs the slots which another is adding waits until that has started or failed. */
static void place_spawn(struct job *job, bool may_fit)
{
    bool last_try = has_waited_enough(job);
    struct error why, ignored;

    if (!may_fit && (!last_try || job->had_last_try))
        return;
    int best_size = forecast(job, OUTLOOK_IDLE | OUTLOOK_GRANTED, &ignored);

    note_try(job, best_size);
    job->had_last_try = last_try;
    if (take_room(job, OUTLOOK_NOW, last_try ? 0 : best_size, &why) != NO_ROOM ||
        reconnect_hosts(job, last_try || best_size ? OUTLOOK_NOW : OUTLOOK_IDLE))
        return;
    if (best_size && (!last_try || forecast(job, OUTLOOK_GRANTED, &ignored)))
        return;
    if (take_room(job, OUTLOOK_GENEROUS, 0, &why) == NO_ROOM)
        refuse(job, OUTLOOK_GENEROUS, &why);
}

static const char *besides_slots(const struct map_request *request)
{
    bool counts_threads = false;

    for (int i = 0; i < request->program_count; i++)
        counts_threads |= program_policy(request, i).threads_per_rank.value > 1;
    return counts_threads ? " with cores for their threads" : "";
}

static void announce_wait(struct job *job, int size)
{
    int ahead = 0;

    for (const struct request *other = TAILQ_FIRST(&job->request->list->all); other != job->request;
         other = TAILQ_NEXT(other, siblings)) {
        const struct job *first = run_of(other) ? TAILQ_FIRST(&run_of(other)->jobs) : NULL;

        ahead += first && !first->spawned && first->phase == JOB_QUEUED;
    }
    client_say(
        &job->request->client,
        "waiting for %s in cluster %s: this job needs %d slot%s%s, and %d waiting job%s ahead of "
        "it",
        job->awaits_repair ? "lost hosts to return" : "room",
        job->request->context->settings.cluster, size, plural(size),
        besides_slots(&job->spec.request), ahead, ahead == 1 ? " is" : "s are");
}

/* What a job that could have `size` ranks would settle for. */
static int least_size(const struct job *job, int size)
{
    int least = 0;

    for (int i = 0; i < job->spec.request.program_count; i++)
        least += job->spec.request.programs[i].rank_count;
    return size && job->request->spec->is_elastic ? least : size;
}

static bool states_its_size(const struct job *job)
{
    for (int i = 0; i < job->spec.request.program_count; i++)
        if (job->spec.request.programs[i].rank_count == 0)
            return false;
    return true;
}

/* Places a standing cluster's first job. It gets as many ranks as it would on an idle cluster,
 * however busy that is now, and keeps that size whichever hosts come or go. */
static void place_in_turn(struct job *job, bool is_first_try, bool has_turn)
{
    bool is_dry = job->request->spec->dry_run, awaited_repair = job->awaits_repair;
    bool is_new_wait = is_first_try || job->wait.host;
    bool tries_at_once = is_first_try && has_turn && states_its_size(job);
    struct error why, ignored;
    enum outcome outcome = tries_at_once ? take_room(job, OUTLOOK_NOW, 0, &ignored) : NO_ROOM;

    if (outcome == PLACED)
        return;
    int size = least_size(job, forecast(job, OUTLOOK_IDLE, &why));

    note_try(job, size);
    if (size && has_turn && !tries_at_once)
        outcome = take_room(job, OUTLOOK_NOW, size, &ignored);
    if (size && is_dry && outcome == NO_ROOM)
        outcome = take_room(job, OUTLOOK_IDLE, size, &ignored);
    if (outcome == NO_ROOM)
        job_await_host(job, NULL);
    job->awaits_repair = size == 0;
    if (job->awaits_repair && !is_dry)
        size = least_size(job, forecast(job, OUTLOOK_IDLE | OUTLOOK_REPAIRED, &why));
    if (job->run->size == 0)
        job->run->size = size;
    if (size == 0)
        refuse(job, is_dry ? OUTLOOK_IDLE : OUTLOOK_IDLE | OUTLOOK_REPAIRED, &why);
    else if (outcome == NO_ROOM && (is_new_wait || (job->awaits_repair && !awaited_repair)))
        announce_wait(job, size);
}

static void place_directly(struct job *job)
{
    struct error why;

    note_try(job, 0);
    if (take_room(job, OUTLOOK_NOW, 0, &why) != NO_ROOM)
        return;
    job->awaits_repair =
        job->has_skipped && job->request->spec->is_elastic && !job->request->spec->dry_run;
    if (job->awaits_repair)
        attempt_defer(job);
    else
        refuse(job, OUTLOOK_NOW, &why);
}

/* A restart is never refused. It waits for its turn on a standing cluster, or for hosts. */
static void place_again(struct job *job, bool has_turn)
{
    bool is_direct = job->request->context->settings.cluster == NULL;
    bool is_new_wait = job->tried_at == 0 || job->awaits_repair;
    struct error why;

    note_try(job, job->run->size);
    job->awaits_repair = false;
    if (has_turn && take_room(job, OUTLOOK_NOW, 0, &why) != NO_ROOM)
        return;
    job_await_host(job, NULL);
    int size = is_direct ? 0 : least_size(job, forecast(job, OUTLOOK_IDLE, &why));

    job->awaits_repair = size == 0;
    if (job->awaits_repair)
        attempt_await_hosts(job->run);
    else if (is_new_wait)
        announce_wait(job, size);
}

/* Every exit frees a slot, and mapping a large job again for each would take all our time. */
static bool may_fit_now(const struct job *job)
{
    struct context *context = job->request->context;

    return job->tried_at != context->ledger_version &&
           (job->tried_at < context->last_job_end || context_is_due(context, job->next_try_at));
}

/* Whether later jobs must wait for this one. They need not if it waits for a lost or silent
 * host. */
static bool holds_up_queue(const struct job *job)
{
    return job->map == NULL && !job_is_killing(job) && !job->awaits_repair &&
           !(job->wait.host && job->request->context->now >= job->wait.since + PING_SECONDS);
}

bool place_job(struct job *job, bool *queue_is_open)
{
    bool is_first_try = job->tried_at == 0, may_fit = readiness_is_due(job) || may_fit_now(job);

    if (job->spawned) {
        place_spawn(job, may_fit);
    } else if (job->is_restart) {
        if (may_fit || (job->awaits_repair && attempt_has_waited_enough(job->run)))
            place_again(job, *queue_is_open);
    } else if (job->request->context->settings.cluster == NULL) {
        if (may_fit)
            place_directly(job);
    } else if (is_first_try || (may_fit && *queue_is_open)) {
        place_in_turn(job, is_first_try, *queue_is_open);
    }
    if (!job->spawned && holds_up_queue(job))
        *queue_is_open = false;
    job->has_waited |= job->tried_at && job->map == NULL;
    return job->map != NULL;
}

bool place_knows_devices(const struct job *job)
{
    return !request_wants_gpus(&job->spec.request) ||
           registry_await_devices(job->request->list->registry);
}

int place_forecast_restart(struct run *run)
{
    struct job next = {.run = run, .request = &run->request, .is_restart = true};
    struct error ignored;

    job_spec_from_run(&next.spec, run->request.spec);
    int size = forecast(&next, OUTLOOK_RESTARTED, &ignored);

    job_spec_clear(&next.spec);
    return size;
}
