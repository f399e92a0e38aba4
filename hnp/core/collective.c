#include "hnp/core/collective.h"

#include <stdlib.h>
#include <string.h>

#include "hnp/core/barrier.h"
#include "hnp/core/job.h"
#include "hnp/core/outcome.h"
#include "hnp/core/phrase.h"
#include "hnp/core/post.h"
#include "util/limits.h"
#include "util/status.h"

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

static struct party *find_party(const struct collective *collective, const struct post *post)
{
    for (int i = 0; i < collective->party_count; i++)
        if (collective->parties[i].post == post)
            return &collective->parties[i];
    return NULL;
}

static void destroy(struct head *head, struct collective *collective)
{
    TAILQ_REMOVE(&head->collectives, collective, siblings);
    if (collective->data.file)
        text_close(&collective->data);
    free(collective->data.bytes);
    message_release(&collective->identity);
    free(collective->parties);
    free(collective);
}

static struct job *member_job(const struct head *head, const struct collective *collective,
                              int index)
{
    return table_get(&head->jobs_by_name, collective->identity.collective.members[index].job);
}

/* Fails the runs that wait in it, unless those ranks are being killed anyway. */
static void break_off(struct head *head, struct collective *collective, const char *who)
{
    char *why = xasprintf("%s has exited, so a %s that includes it cannot complete", who,
                          collective_kind_name(collective));

    for (int i = 0; i < collective->party_count; i++) {
        struct party *party = &collective->parties[i];

        if (!party->entered || party->post == NULL)
            continue;
        for (int m = 0; m < collective->identity.collective.member_count; m++) {
            struct job *job = member_job(head, collective, m);

            if (job && job->run == party->post->run && job->living)
                job_fail(job, STATUS_FAILED, "%s", why);
        }
        answer_status(&(struct asker){party->post, party->id}, REPLY_FAILED, why);
    }
    free(why);
    destroy(head, collective);
}

static void add_party(struct collective *collective, struct table *seen, const struct job *job,
                      struct node *node)
{
    struct post *post = post_find(job->run, node);
    char key[32];

    snprintf(key, sizeof key, "%d %d", job->run->id, node->index);
    if (post && table_put(seen, key, post) == NULL)
        APPEND(collective->parties, collective->party_count)->post = post;
}

/* Adds the member's hosts. If it can never take part, names it in `gone`. */
static void add_member(struct collective *collective, struct table *seen, const struct job *job,
                       int rank, struct phrase *gone)
{
    if (job == NULL || job->phase < JOB_STARTING || rank >= job->map->rank_count) {
        *gone = (struct phrase){"a process of another job"};
        return;
    }
    for (int i = 0; rank < 0 && i < job->map->host_count; i++)
        if (job->map->hosts[i].rank_count)
            add_party(collective, seen, job, job->hosts[i].node);
    if (rank >= 0)
        add_party(collective, seen, job, job_node(job, rank));
    int suspect = rank < 0 ? job->departed : rank;
    if (suspect >= 0 && job->ranks[suspect].state == RANK_EXITED)
        *gone = phrase_rank(job, suspect);
}

static struct collective *create(struct head *head, const struct message *message,
                                 struct phrase *gone)
{
    struct collective *collective = xcalloc(1, sizeof *collective);
    struct table seen = {0};

    message_copy(message, &collective->identity);
    collective->since = head->now;
    text_open(&collective->data);
    TAILQ_INSERT_TAIL(&head->collectives, collective, siblings);
    for (int i = 0; i < message->collective.member_count; i++)
        add_member(collective, &seen, member_job(head, collective, i),
                   message->collective.members[i].rank, gone);
    table_clear(&seen, NULL);
    return collective;
}

static void introduce_members(const struct head *head, const struct collective *collective,
                              struct post *post)
{
    const struct job *last = NULL;

    for (int i = 0; i < collective->identity.collective.member_count; i++) {
        const struct job *job = member_job(head, collective, i);

        if (job && job != last)
            post_introduce(post, job);
        last = job;
    }
}

static void complete(struct head *head, struct collective *collective)
{
    enum collective_kind kind = collective->identity.collective.kind;
    const char *bytes = text_close(&collective->data);
    size_t size = collective->data.size;
    bool is_sent = kind == COLLECTIVE_FENCE ? fence_is_pushed(size, collective->party_count)
                                            : size <= LIMIT_FRAME_BYTES / 2;
    struct bytes data = {bytes, is_sent ? size : 0};
    struct reply_message reply = {
        .number = kind == COLLECTIVE_GROUP_CONSTRUCT ? next_id(&head->last_context) : 0};

    for (int i = 0; i < collective->party_count; i++) {
        struct party *party = &collective->parties[i];

        if (party->post)
            introduce_members(head, collective, party->post);
        answer(&(struct asker){party->post, party->id}, reply, data);
    }
    destroy(head, collective);
}

/* A host's nth entry belongs to the nth collective of that identity. */
static struct collective *find_open(struct head *head, const struct post *post,
                                    const struct collective_message *identity)
{
    struct collective *collective;

    TAILQ_FOREACH (collective, &head->collectives, siblings) {
        const struct party *party = is_same(&collective->identity.collective, identity)
                                        ? find_party(collective, post)
                                        : NULL;

        if (party && !party->entered)
            return collective;
    }
    return NULL;
}

int collective_enter(struct asker asker, const struct message *message, struct error *err)
{
    struct head *head = asker.post->run->head;
    struct collective *collective = find_open(head, asker.post, &message->collective);
    struct phrase gone = {""};

    if (collective == NULL)
        collective = create(head, message, &gone);
    struct party *party = find_party(collective, asker.post);
    if (party == NULL) {
        destroy(head, collective);
        answer_status(&asker, REPLY_FAILED, "no member is on this host");
        return gone.text[0] ? 0 : fail(err, "it entered a collective that none of its ranks is in");
    }
    *party = (struct party){asker.post, true, asker.id};
    if (message->data.size)
        fwrite(message->data.start, 1, message->data.size, collective->data.file);
    if (gone.text[0])
        break_off(head, collective, gone.text);
    else if (++collective->entered == collective->party_count)
        complete(head, collective);
    return 0;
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

void collectives_rank_gone(struct job *job, int rank)
{
    struct head *head = job->run->head;
    const struct post *post = post_find(job->run, job_node(job, rank));

    EACH_SAFELY (collective, &head->collectives) {
        if (!includes(collective, job, rank))
            continue;
        const struct party *party = post ? find_party(collective, post) : NULL;
        if (party == NULL || !party->entered)
            break_off(head, collective, phrase_rank(job, rank).text);
    }
}

void collectives_drop_post(struct post *post)
{
    struct collective *collective;

    TAILQ_FOREACH (collective, &post->run->head->collectives, siblings) {
        struct party *party = find_party(collective, post);

        if (party)
            party->post = NULL;
    }
}
