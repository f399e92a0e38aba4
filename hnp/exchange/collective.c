#include "hnp/exchange/collective.h"

#include <stdlib.h>
#include <string.h>

#include "hnp/exchange/barrier.h"
#include "hnp/run/plan.h"
#include "util/limits.h"
#include "util/status.h"

void collectives_init(struct collectives *list, const struct table *all_jobs)
{
    list->all_jobs = all_jobs;
    TAILQ_INIT(&list->open);
}

const char *collective_kind_name(const struct collective *collective)
{
    static const char *const names[COLLECTIVE_KIND_COUNT] = {
        "fence", "connect", "disconnect", "group construct", "group destruct",
    };

    return names[collective->identity.collective.kind];
}

static bool is_same(const struct collective_message *a, const struct collective_message *b)
{
    if (a->kind != b->kind || a->member_count != b->member_count ||
        strcmp(a->group ? a->group : "", b->group ? b->group : "") != 0)
        return false;
    for (int i = 0; i < a->member_count; i++)
        if (a->members[i].rank != b->members[i].rank ||
            strcmp(a->members[i].job, b->members[i].job) != 0)
            return false;
    return true;
}

static struct participant *find_participant(const struct collective *collective,
                                            const struct keeper_ref *keeper)
{
    for (int i = 0; i < collective->participant_count; i++)
        if (collective->participants[i].keeper == keeper)
            return &collective->participants[i];
    return NULL;
}

static void destroy(struct collective *collective)
{
    TAILQ_REMOVE(&collective->list->open, collective, siblings);
    if (collective->data.file)
        text_close(&collective->data);
    free(collective->data.bytes);
    message_release(&collective->identity);
    free(collective->participants);
    free(collective);
}

static struct job *member_job(const struct collective *collective, int index)
{
    return table_get(collective->list->all_jobs,
                     collective->identity.collective.members[index].job);
}

static bool includes(const struct collective *collective, const struct job *job, int rank)
{
    const struct collective_message *identity = &collective->identity.collective;

    for (int i = 0; i < identity->member_count; i++)
        if ((identity->members[i].rank < 0 || identity->members[i].rank == rank) &&
            strcmp(identity->members[i].job, job->name) == 0)
            return true;
    return false;
}

/* A member that can never take part. */
struct absentee {
    struct label name;
    bool is_harmless; /* every other member will get the error, and may go on */
};

/* libpmix waits for all of a host's members before it tells us of any. So those that share the
 * absentee's host would never hear. */
static struct absentee absentee_of(const struct collective *collective, const struct job *job,
                                   int rank)
{
    const struct map_host *host = &job->map->hosts[job->map->ranks[rank].host];
    bool is_harmless =
        collective->identity.collective.kind == COLLECTIVE_FENCE && job->ranks[rank].left_in_order;
    for (int i = 0; is_harmless && i < host->rank_count; i++)
        is_harmless = job->ranks[host->ranks[i]].state >= RANK_FINALIZED ||
                      !includes(collective, job, host->ranks[i]);
    return (struct absentee){format_rank(job, rank), is_harmless};
}

/* Fails the runs that wait in it, unless those ranks are being killed anyway. */
static void break_off(struct collective *collective, struct absentee gone)
{
    char *why = xasprintf("%s has exited, so a %s that includes it cannot complete", gone.name.text,
                          collective_kind_name(collective));

    for (int i = 0; i < collective->participant_count; i++) {
        struct participant *participant = &collective->participants[i];

        if (!participant->entered || participant->keeper == NULL)
            continue;
        for (int m = 0; !gone.is_harmless && m < collective->identity.collective.member_count;
             m++) {
            struct job *job = member_job(collective, m);

            if (job && &job->request->keepers == participant->keeper->set && job->living)
                job_fail(job, STATUS_FAILED, "%s", why);
        }
        answer_status(&(struct asker){participant->keeper, participant->id}, REPLY_FAILED, why);
    }
    free(why);
    destroy(collective);
}

static void add_participant(struct collective *collective, struct table *seen,
                            const struct job *job, struct host *host)
{
    struct keeper_ref *keeper = keepers_find(&job->request->keepers, host);
    char key[32];

    snprintf(key, sizeof key, "%d %d", job->request->id, host->index);
    if (keeper && table_put(seen, key, keeper) == NULL)
        APPEND(collective->participants, collective->participant_count)->keeper = keeper;
}

/* Adds the member's hosts. If it can never take part, names it in `gone`. */
static void add_member(struct collective *collective, struct table *seen, const struct job *job,
                       int rank, struct absentee *gone)
{
    if (job == NULL || job->phase < JOB_STARTING || rank >= job->map->rank_count) {
        *gone = (struct absentee){{"a process of another job"}, false};
        return;
    }
    for (int i = 0; rank < 0 && i < job->map->host_count; i++)
        if (job->map->hosts[i].rank_count)
            add_participant(collective, seen, job, job->hosts[i].host);
    if (rank >= 0)
        add_participant(collective, seen, job, job_host_of(job, rank));
    int suspect = rank < 0 ? job->departed : rank;
    if (suspect >= 0 && job->ranks[suspect].state == RANK_EXITED)
        *gone = absentee_of(collective, job, suspect);
}

static struct collective *create(struct collectives *list, const struct message *message,
                                 double now, struct absentee *gone)
{
    struct collective *collective = xcalloc(1, sizeof *collective);
    struct table seen = {0};

    message_copy(message, &collective->identity);
    collective->list = list;
    collective->since = now;
    text_open(&collective->data);
    TAILQ_INSERT_TAIL(&list->open, collective, siblings);
    for (int i = 0; i < message->collective.member_count; i++)
        add_member(collective, &seen, member_job(collective, i),
                   message->collective.members[i].rank, gone);
    table_clear(&seen, NULL);
    return collective;
}

static void introduce_members(const struct collective *collective, struct keeper_ref *keeper)
{
    const struct job *last = NULL;

    for (int i = 0; i < collective->identity.collective.member_count; i++) {
        const struct job *job = member_job(collective, i);

        if (job && job != last)
            plan_introduce(keeper, job);
        last = job;
    }
}

static void complete(struct collective *collective)
{
    enum collective_kind kind = collective->identity.collective.kind;
    const char *bytes = text_close(&collective->data);
    size_t size = collective->data.size;
    bool is_sent = kind == COLLECTIVE_FENCE ? fence_is_pushed(size, collective->participant_count)
                                            : size <= LIMIT_FRAME_BYTES / 2;
    struct bytes data = {bytes, is_sent ? size : 0};
    struct reply_message reply = {.number = kind == COLLECTIVE_GROUP_CONSTRUCT
                                                ? next_id(&collective->list->last_context_id)
                                                : 0};

    for (int i = 0; i < collective->participant_count; i++) {
        struct participant *participant = &collective->participants[i];

        if (participant->keeper)
            introduce_members(collective, participant->keeper);
        answer(&(struct asker){participant->keeper, participant->id}, reply, data);
    }
    destroy(collective);
}

/* A host's nth entry belongs to the nth collective of that identity. */
static struct collective *find_open(struct collectives *list, const struct keeper_ref *keeper,
                                    const struct collective_message *identity)
{
    EACH (collective, &list->open) {
        const struct participant *participant = is_same(&collective->identity.collective, identity)
                                                    ? find_participant(collective, keeper)
                                                    : NULL;

        if (participant && !participant->entered)
            return collective;
    }
    return NULL;
}

int collectives_enter(struct collectives *list, struct asker asker, const struct message *message,
                      struct error *err)
{
    struct collective *collective = find_open(list, asker.keeper, &message->collective);
    struct absentee gone = {{""}, false};

    if (collective == NULL)
        collective = create(list, message, asker.keeper->host->context->now, &gone);
    struct participant *participant = find_participant(collective, asker.keeper);
    if (participant == NULL) {
        destroy(collective);
        answer_status(&asker, REPLY_FAILED, "no member is on this host");
        return gone.name.text[0]
                   ? 0
                   : fail(err, "it entered a collective that none of its ranks is in");
    }
    *participant = (struct participant){asker.keeper, true, asker.id};
    if (message->data.size)
        fwrite(message->data.start, 1, message->data.size, collective->data.file);
    if (gone.name.text[0])
        break_off(collective, gone);
    else if (++collective->entered == collective->participant_count)
        complete(collective);
    return 0;
}

void collectives_rank_gone(struct collectives *list, struct job *job, int rank)
{
    const struct keeper_ref *keeper = keepers_find(&job->request->keepers, job_host_of(job, rank));

    EACH (collective, &list->open) {
        if (!includes(collective, job, rank))
            continue;
        const struct participant *participant =
            keeper ? find_participant(collective, keeper) : NULL;
        if (participant == NULL || !participant->entered)
            break_off(collective, absentee_of(collective, job, rank));
    }
}

void collectives_drop_keeper(struct collectives *list, const struct keeper_ref *keeper)
{
    EACH (collective, &list->open) {
        struct participant *participant = find_participant(collective, keeper);

        if (participant)
            participant->keeper = NULL;
    }
}
