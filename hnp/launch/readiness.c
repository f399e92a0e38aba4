#include "hnp/launch/readiness.h"

#include <math.h>
#include <sys/param.h>

#include "util/alloc.h"
#include "util/status.h"

static const double SLOW_SECONDS = 0.2, SECONDS_TO_MENTION = PING_SECONDS + 2;

/* A host that has sent nothing since the returned time is pinged. To save a first job the round
 * trip, that is only a host that has missed a heartbeat. */
static double must_have_answered_since(const struct job *job)
{
    const struct context *context = job->request->context;
    double timeout = context->settings.link_timeout;

    if (job->spawned || job->is_restart)
        return MAX(job->asked_at, context->now - PING_SECONDS - 1);
    return timeout ? context->now - silence_between_beats(timeout) - PING_SECONDS : -INFINITY;
}

/* Tries to reach a silent host, and returns whether to keep waiting, which is until the host is
 * lost. But --reconnect does not lengthen a spawn's wait for a host where the run has no rank. */
static bool seek(const struct job *job, struct host *host)
{
    struct context *context = job->request->context;
    double timeout = context->settings.link_timeout;

    if (job->spawned && timeout && ranks_on_host(job->request, host) == 0 &&
        context_is_due(context, MAX(host->pinged_at + timeout, job->asked_at + 2 * PING_SECONDS)))
        return false;
    if (host_seek(host) && requests_are_idle_on(job->request->list, host))
        registry_lose(host, "its link is silent, although it takes a new login");
    return true;
}

/* A run has one keeper on a host at a time, and only one job at a time prepares its directory. */
static bool is_busy(const struct job *job, const struct host *host)
{
    const struct keeper_ref *keeper = keepers_find(&job->request->keepers, host);

    return keeper ? keeper->ending || keeper->updater
                  : ints_set_has(&host->abandoned, job->request->id);
}

static bool is_ready(struct job *job, struct host *host)
{
    if (host_has_answered(host, must_have_answered_since(job)))
        return !is_busy(job, host);
    host_ping(host);
    if ((host->is_reconnecting || host_is_silent(host)) && !seek(job, host))
        job_refuse(job, STATUS_HOST_LOST, "%s: it has not answered for %.0f s (--link-timeout)",
                   host->name, job->request->context->now - host->pinged_at);
    return false;
}

static void await(struct job *job, const struct host *host)
{
    job_await_host(job, host);
    if (host == NULL || job->wait.was_mentioned ||
        job->request->context->now < job->wait.since + SECONDS_TO_MENTION)
        return;
    job->wait.was_mentioned = true;
    client_say(&job->request->client, "%s is waiting for %s, which %s",
               job->spawned ? "a spawn" : "the job", host->name,
               host->state != HOST_UP ? "is being logged in to again"
               : host->pinged_at      ? "does not answer"
                                      : "is still busy with the run's files or old ranks");
}

/* If one host is slow, the job may need the others instead. Pinging them now overlaps the waits. */
static void ping_the_rest(const struct job *job, const struct pool *pool)
{
    for (int i = 0; i < pool->count; i++)
        if (pool->hosts[i]->state == HOST_UP &&
            !host_has_answered(pool->hosts[i], must_have_answered_since(job)))
            host_ping(pool->hosts[i]);
}

bool readiness_check(struct job *job, const struct map *draft, const struct pool *pool)
{
    const struct host *late = NULL;

    for (int i = 0; !job->request->spec->dry_run && i < pool->count; i++)
        if (draft->hosts[i].rank_count && pool->hosts[i]->state == HOST_UP &&
            !is_ready(job, pool->hosts[i]) && !(late && host_is_silent(late)))
            late = pool->hosts[i];
    if (late && job->wait.host && job->request->context->now >= job->wait.since + SLOW_SECONDS)
        ping_the_rest(job, pool);
    await(job, late);
    return late == NULL;
}

bool readiness_reconnect(struct job *job, const struct pool *pool)
{
    const struct host *awaited = NULL;

    for (int i = 0; i < pool->count; i++) {
        struct host *host = pool->hosts[i];
        bool needs_login = host->state != HOST_UP && host->ended_login <= job->logins;

        if (needs_login)
            registry_connect(host, false);
        if (needs_login || (host_is_silent(host) && seek(job, host)))
            awaited = host;
    }
    await(job, awaited);
    return awaited != NULL;
}

bool readiness_is_due(struct job *job)
{
    const struct host *host = job->wait.host;

    if (host && host_is_silent(host)) {
        CLEANUP_FREE char *key = xasprintf("%s is silent since %f", host->name, host->pinged_at);

        if (client_is_news(&job->request->client, key))
            client_say(&job->request->client,
                       "%s does not answer, and gets no new ranks until it does", host->name);
    }
    return host && context_is_due(job->request->context, job->wait.next_look);
}
