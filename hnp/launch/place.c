#include "hnp/launch/place.h"

#include <stdlib.h>

#include "hnp/launch/pool.h"
#include "util/status.h"

/* How long a spawn waits for room: a parent often spawns again the moment it has disconnected from
 * its last children, before they reach MPI_Finalize. Ranks that have reached it get longer. */
static const double SECONDS_FOR_ANY_RANK = 3, SECONDS_FOR_FINISHING_RANKS = 30;

struct attempt {
    struct map_request request; /* the job's, but for its own `programs`, whose sizes may vary */
    struct pool pool;
    struct map *map; /* NULL when refused */
    struct error why;
};

static bool remap(struct attempt *attempt)
{
    map_free(attempt->map);
    attempt->map = NULL;
    if (attempt->pool.count == 0)
        error_set(&attempt->why, "no host is up; see --status, or add one with --add-host");
    else
        attempt->map =
            map_job(&attempt->request, attempt->pool.items, attempt->pool.count, &attempt->why);
    return attempt->map != NULL;
}

/* Gives a program with `soft` sizes the largest that fits beside the others. */
static void grow_soft(struct attempt *attempt, const struct ints *soft, int *size)
{
    int fits = 0, too_many = soft->count;

    while (too_many - fits > 1) {
        int middle = (fits + too_many) / 2;

        *size = soft->items[middle];
        *(remap(attempt) ? &fits : &too_many) = middle;
    }
    *size = soft->items[fits];
}

static void attempt_map(const struct job *job, enum outlook outlook, struct attempt *attempt)
{
    const struct job_spec *spec = &job->spec;
    int count = spec->request.program_count;
    struct map_program *programs = xmemdup(spec->request.programs, count * sizeof *programs);

    *attempt = (struct attempt){.request = spec->request};
    attempt->request.programs = programs;
    pool_init(&attempt->pool, job, outlook);
    for (int i = 0; i < count; i++)
        if (spec->programs[i].soft.count)
            programs[i].rank_count = spec->programs[i].soft.items[0];
    for (int i = 0; i < count; i++)
        if (spec->programs[i].soft.count)
            grow_soft(attempt, &spec->programs[i].soft, &programs[i].rank_count);
    remap(attempt);
}

static void attempt_free(struct attempt *attempt)
{
    map_free(attempt->map);
    pool_clear(&attempt->pool);
    free(attempt->request.programs);
}

/* How many ranks the job would get: 0 if it would be refused. */
static int forecast(struct job *job, enum outlook outlook, struct error *why)
{
    struct attempt attempt;

    attempt_map(job, outlook, &attempt);
    int size = attempt.map ? attempt.map->rank_count : 0;
    if (size == 0)
        *why = attempt.why;
    attempt_free(&attempt);
    return size;
}

/* Maps the job if that gives it at least `least` ranks. */
static bool take_room(struct job *job, enum outlook outlook, int least, struct error *why)
{
    struct attempt attempt;

    attempt_map(job, outlook, &attempt);
    if (attempt.map && attempt.map->rank_count >= least) {
        job_set_map(job, attempt.map, attempt.pool.hosts);
        attempt.map = NULL;
    } else if (attempt.map == NULL) {
        *why = attempt.why;
    }
    attempt_free(&attempt);
    return job->map != NULL;
}

static bool is_finishing(const struct job *job)
{
    if (job->map && (job_is_killing(job) || (job->phase < JOB_RUNNING && job->spec.claims.count)))
        return true; /* it is about to free slots, or to add some */
    return job->finalized > 0;
}

/* Under --reconnect, an outage must not cost a spawn the slots that were freed behind it. */
static bool may_lack_news(const struct job *job)
{
    if (job->request->context->settings.reconnect == 0)
        return false;
    EACH_KEEPER (keeper, &job->request->keepers)
        if (!host_has_reported_since(keeper->host, job->since + SECONDS_FOR_ANY_RANK))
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

static bool hosts_are_coming(const struct job *job)
{
    EACH (other, &job->run->jobs)
        if (other->map && other->spec.claims.count)
            return true;
    return false;
}

static void note_try(struct job *job, int size)
{
    job_note_try(job, size + job->request->list->registry->count);
}

/* Spawns do not queue: their parents hold slots, and could wait for each other for ever. */
static bool place_spawn(struct job *job, bool ledger_changed)
{
    bool last_try = has_waited_enough(job);
    struct error why, why_now;

    if (!ledger_changed && !last_try)
        return false;
    int hope = forecast(job, OUTLOOK_IDLE, &why);

    note_try(job, hope);
    if (take_room(job, OUTLOOK_NOW, last_try ? 0 : hope, &why_now))
        return true;
    if (last_try || (hope == 0 && !hosts_are_coming(job)))
        job_refuse(job, STATUS_REFUSED, "%s", why_now.text);
    return false;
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
        "waiting for %s in cluster %s: this job needs %d slot%s, and %d waiting job%s ahead of it",
        job->awaits_repair ? "lost hosts to return" : "room",
        job->request->context->settings.cluster, size, plural(size), ahead,
        ahead == 1 ? " is" : "s are");
}

static bool states_its_size(const struct job *job)
{
    for (int i = 0; i < job->spec.request.program_count; i++)
        if (job->spec.request.programs[i].rank_count == 0)
            return false;
    return true;
}

/* A job gets as many ranks as it would on an idle cluster, however busy that is when it comes. */
static bool place_in_turn(struct job *job, bool is_first_try, bool has_turn)
{
    struct error why, ignored;

    if (is_first_try && has_turn && states_its_size(job) &&
        take_room(job, OUTLOOK_NOW, 0, &ignored))
        return true;
    int size = forecast(job, OUTLOOK_IDLE, &why);

    note_try(job, size);

    if (size && has_turn && take_room(job, OUTLOOK_NOW, size, &ignored))
        return true;
    if (size && job->request->spec->dry_run)
        return take_room(job, OUTLOOK_IDLE, size, &ignored);
    job_await_repair(job, size == 0);
    if (job->awaits_repair && !job->request->spec->dry_run)
        size = forecast(job, OUTLOOK_REPAIRED, &ignored);
    if (size == 0)
        job_refuse(job, STATUS_REFUSED, "%s", why.text);
    else if (is_first_try)
        announce_wait(job, size);
    return false;
}

/* Every exit frees a slot, and mapping a large job again for each would take all our time. */
static bool may_fit_now(const struct job *job)
{
    struct context *context = job->request->context;

    return job->tried_at != context->ledger_version &&
           (job->tried_at < context->last_job_end || context_is_due(context, job->next_try_at));
}

bool place_job(struct job *job, bool *queue_is_open)
{
    struct context *context = job->request->context;
    bool is_first_try = job->tried_at == 0, changed = may_fit_now(job);
    struct error why;

    if (job->spawned)
        return place_spawn(job, changed);
    if (context->settings.cluster == NULL) {
        if (!take_room(job, OUTLOOK_NOW, 0, &why))
            job_refuse(job, STATUS_REFUSED, "%s", why.text);
    } else if (is_first_try || (changed && *queue_is_open)) {
        place_in_turn(job, is_first_try, *queue_is_open);
    }
    /* One that waits for a repair would hold up the rest for an unknown time. */
    if (job->map == NULL && !job_is_killing(job) && !job->awaits_repair)
        *queue_is_open = false;
    return job->map != NULL;
}
