#include "hnp/exchange/collective.h"

#include <stdlib.h>
#include <string.h>

#include "hnp/exchange/barrier.h"
#include "hnp/run/plan.h"
#include "util/alloc.h"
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

static struct participant participant_of(const struct keeper_ref *keeper)
{
    return (struct participant){.run = keeper->set->run, .host = keeper->host->index};
}

static int compare_participants(const void *one, const void *other)
{
    const struct participant *a = one, *b = other;

    return a->run != b->run ? a->run - b->run : a->host - b->host;
}

static struct participant *find_participant(const struct collective *collective,
                                            const struct keeper_ref *keeper)
{
    struct participant wanted = participant_of(keeper);
    struct participant *found =
        collective->participant_count
            ? bsearch(&wanted, collective->participants, (size_t)collective->participant_count,
                      sizeof wanted, compare_participants)
            : NULL;

    return found && found->keeper == keeper ? found : NULL;
}

static void destroy(struct collective *collective)
{
    TAILQ_REMOVE(&collective->list->open, collective, siblings);
    if (collective->data.file) /* or else complete() has taken the data */
        free(text_close(&collective->data));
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
struct missing_member {
    struct label name;
    bool is_harmless; /* every other member will get the error, and may go on */
};

/* libpmix tells the HNP of a collective only when all of a host's members have entered. So members
 * on the same host as the missing rank would never get the error. */
static struct missing_member describe_missing(const struct collective *collective,
                                              const struct job *job, int rank)
{
    const struct map_host *host = &job->map->hosts[job->map->ranks[rank].host];
    bool is_harmless =
        collective->identity.collective.kind == COLLECTIVE_FENCE && job->ranks[rank].left_in_order;
    for (int i = 0; is_harmless && i < host->rank_count; i++)
        is_harmless = job->ranks[host->ranks[i]].state >= RANK_FINALIZED ||
                      !includes(collective, job, host->ranks[i]);
    return (struct missing_member){format_rank(job, rank), is_harmless};
}

/* The spawned member job that started last; NULL if it has ended. Job names end in their number. */
static struct job *newest_member(const struct collective *collective)
{
    const struct collective_message *identity = &collective->identity.collective;
    struct job *newest = NULL;

    for (int i = 0; i < identity->member_count; i++) {
        struct job *job = member_job(collective, i);

        if (job && job->spawned && (newest == NULL || job->number > newest->number))
            newest = job;
    }
    for (int i = 0; newest && i < identity->member_count; i++)
        if (starts_with(identity->members[i].job, newest->request->keepers.name) &&
            strverscmp(identity->members[i].job, newest->name) > 0)
            return NULL;
    return newest;
}

/* Children that cannot connect to their parents would abort the run from their MPI_Init. */
static void end_new_children(const struct collective *collective, const char *why)
{
    struct job *job = newest_member(collective);

    if (job == NULL || job->is_joined)
        return;
    const struct job *parent = run_find_job(job->run, job->spawn.from.job);

    if (parent == NULL || includes(collective, parent, job->spawn.from.rank))
        job_refuse(job, STATUS_FAILED, "%s", why);
}

/* Fails the collective for the hosts that have entered, and frees it. Their jobs fail too, unless
 * the missing member is harmless. */
static void fail_collective(struct collective *collective, struct missing_member gone)
{
    CLEANUP_FREE char *why = xasprintf("%s has exited, so a %s that includes it cannot complete",
                                       gone.name.text, collective_kind_name(collective));

    gone.is_harmless |= collective->survives;
    if (collective->survives && collective->identity.collective.kind == COLLECTIVE_CONNECT)
        end_new_children(collective, why);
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
        answer_status(&(struct asker){participant->keeper, MSG_COLLECTIVE, participant->id},
                      REPLY_FAILED, why);
    }
    destroy(collective);
}

/* A fence still gathers the living, since MPI_Finalize must not let one leave before another. */
static bool goes_on_without(const struct collective *collective)
{
    return collective->survives && collective->identity.collective.kind == COLLECTIVE_FENCE;
}

static bool has_living_member(const struct collective *collective, const struct keeper_ref *keeper)
{
    for (int m = 0; m < collective->identity.collective.member_count; m++) {
        const struct job *job = member_job(collective, m);
        int rank = collective->identity.collective.members[m].rank,
            index = job && &job->request->keepers == keeper->set ? job_host_index(job, keeper->host)
                                                                 : -1;

        for (int i = 0; index >= 0 && i < job->map->hosts[index].rank_count; i++) {
            int local = job->map->hosts[index].ranks[i];

            if ((rank < 0 || rank == local) && job->ranks[local].state != RANK_EXITED)
                return true;
        }
    }
    return false;
}

static void skip_if_dead(struct collective *collective, struct participant *participant)
{
    if (participant->entered ||
        (participant->keeper && has_living_member(collective, participant->keeper)))
        return;
    participant->keeper = NULL;
    participant->entered = true;
    collective->entered++;
}

/* A host with no living member never enters, so it is counted as entered. Checks `suspect`, or all
 * hosts if that is NULL. */
static void skip_dead_hosts(struct collective *collective, struct participant *suspect)
{
    collective->lacks_member = true;
    if (suspect)
        skip_if_dead(collective, suspect);
    for (int i = 0; suspect == NULL && i < collective->participant_count; i++)
        skip_if_dead(collective, &collective->participants[i]);
}

static void add_participant(struct collective *collective, const struct job *job, struct host *host)
{
    struct keeper_ref *keeper = keepers_find(&job->request->keepers, host);

    if (keeper == NULL)
        return;
    struct participant *participant =
        APPEND(collective->participants, collective->participant_count);

    *participant = participant_of(keeper);
    participant->keeper = keeper;
}

static void sort_participants(struct collective *collective)
{
    struct participant *all = collective->participants;
    int count = 0;

    if (collective->participant_count)
        qsort(all, (size_t)collective->participant_count, sizeof *all, compare_participants);
    for (int i = 0; i < collective->participant_count; i++)
        if (count == 0 || all[i].keeper != all[count - 1].keeper)
            all[count++] = all[i];
    collective->participant_count = count;
}

/* Adds the member's hosts. If it can never take part, names it in `gone`. */
static void add_member(struct collective *collective, const struct job *job, int rank,
                       struct missing_member *gone)
{
    if (job == NULL || job->phase < JOB_STARTING || rank >= job->map->rank_count) {
        *gone = (struct missing_member){{"a process of another job"}, false};
        return;
    }
    for (int i = 0; rank < 0 && i < job->map->host_count; i++)
        if (job->map->hosts[i].rank_count)
            add_participant(collective, job, job->hosts[i].host);
    if (rank >= 0)
        add_participant(collective, job, job_host_of(job, rank));
    int suspect = rank < 0 ? job->departed : rank;
    if (suspect >= 0 && job->ranks[suspect].state == RANK_EXITED)
        *gone = describe_missing(collective, job, suspect);
}

static struct collective *create(struct collectives *list, const struct message *message,
                                 const struct keeper_ref *first, struct missing_member *gone)
{
    struct collective *collective = xcalloc(1, sizeof *collective);

    message_copy(message, &collective->identity);
    collective->list = list;
    collective->since = first->host->context->now;
    collective->survives = first->set->spec->survives;
    text_open(&collective->data);
    TAILQ_INSERT_TAIL(&list->open, collective, siblings);
    for (int i = 0; i < message->collective.member_count; i++)
        add_member(collective, member_job(collective, i), message->collective.members[i].rank,
                   gone);
    sort_participants(collective);
    if (gone->name.text[0] && goes_on_without(collective))
        skip_dead_hosts(collective, NULL);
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
    char *bytes = text_close(&collective->data);
    size_t size = collective->data.size;
    bool is_sent = kind == COLLECTIVE_FENCE ? fence_is_pushed(size, collective->participant_count)
                                            : size <= LIMIT_FRAME_BYTES / 2;
    struct shared_bytes *data =
        shared_bytes_take(bytes, is_sent && !collective->lacks_member ? size : 0);
    struct message reply = {.status = collective->lacks_member ? REPLY_FAILED : REPLY_OK,
                            .joined.context_id = kind == COLLECTIVE_GROUP_CONSTRUCT
                                                     ? next_id(&collective->list->last_context_id)
                                                     : 0};

    for (int i = 0; i < collective->participant_count; i++) {
        struct participant *participant = &collective->participants[i];

        if (participant->keeper)
            introduce_members(collective, participant->keeper);
        answer_shared(&(struct asker){participant->keeper, MSG_COLLECTIVE, participant->id}, reply,
                      data);
    }
    shared_bytes_release(data);
    for (int i = 0; kind == COLLECTIVE_CONNECT && i < collective->identity.collective.member_count;
         i++)
        if (member_job(collective, i))
            member_job(collective, i)->is_joined = true;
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
    struct missing_member gone = {{""}, false};

    if (collective == NULL)
        collective = create(list, message, asker.keeper, &gone);
    struct participant *participant = find_participant(collective, asker.keeper);
    if (participant == NULL) {
        destroy(collective);
        answer_status(&asker, REPLY_FAILED, "no member is on this host");
        return gone.name.text[0]
                   ? 0
                   : fail(err, "it entered a collective that none of its ranks is in");
    }
    participant->entered = true;
    participant->id = asker.id;
    if (message->data.size)
        fwrite(message->data.start, 1, message->data.size, collective->data.file);
    if (gone.name.text[0] && !goes_on_without(collective))
        fail_collective(collective, gone);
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
        struct participant *participant = keeper ? find_participant(collective, keeper) : NULL;
        if (participant && participant->entered)
            continue;
        if (!goes_on_without(collective)) {
            fail_collective(collective, describe_missing(collective, job, rank));
            continue;
        }
        skip_dead_hosts(collective, participant);
        if (collective->entered == collective->participant_count)
            complete(collective);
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
