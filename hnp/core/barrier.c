#include "hnp/core/barrier.h"

#include <stdlib.h>
#include <string.h>

#include "hnp/core/outcome.h"
#include "hnp/core/phrase.h"
#include "hnp/core/post.h"
#include "util/status.h"

static bool are_pairs(struct bytes puts)
{
    size_t ends = 0;

    for (size_t i = 0; i < puts.size; i++)
        ends += puts.start[i] == '\0';
    return ends % 2 == 0 && (puts.size == 0 || puts.start[puts.size - 1] == '\0');
}

static void store_puts(struct table *store, struct bytes puts)
{
    for (const char *key = puts.start; key < puts.start + puts.size;) {
        const char *value = key + strlen(key) + 1;

        free(table_put(store, key, xstrdup(value)));
        key = value + strlen(value) + 1;
    }
}

static void release(struct job *job)
{
    struct barrier *barrier = &job->barrier;
    char *puts = text_close(&barrier->puts);
    struct message message = {.type = MSG_RELEASE, .data = {puts, barrier->puts.size}};

    message.release = (struct release_message){job->number, message.data.size > FENCE_PUSH_LIMIT};
    if (message.release.partial) {
        store_puts(&barrier->store, message.data);
        message.data.size = 0;
    }
    for (int i = 0; i < job->map->host_count; i++) {
        struct post *post = post_find(job->run, job->hosts[i].node);

        if (post && job->map->hosts[i].rank_count)
            post_send(post, &message);
    }
    free(puts);
    barrier->entered = 0;
    for (int rank = 0; rank < job->map->rank_count; rank++)
        job->ranks[rank].in_barrier = false;
}

void barrier_rank_gone(struct job *job, int rank)
{
    if (job->barrier.entered && !job->ranks[rank].in_barrier)
        job_fail(job, STATUS_FAILED,
                 "%s has exited, so the barrier that its job waits in cannot complete",
                 phrase_rank(job, rank).text);
}

int barrier_enter(struct job *job, const struct message *message, struct error *err)
{
    struct barrier *barrier = &job->barrier;
    const struct ints *ranks = &message->barrier.ranks;
    bool is_new = barrier->entered == 0;

    if (!are_pairs(message->data))
        return fail(err, "it sent malformed puts");
    if (barrier->puts.file == NULL)
        text_open(&barrier->puts);
    if (message->data.size)
        fwrite(message->data.start, 1, message->data.size, barrier->puts.file);
    for (int i = 0; i < ranks->count; i++) {
        barrier->entered += !job->ranks[ranks->items[i]].in_barrier;
        job->ranks[ranks->items[i]].in_barrier = true;
    }
    if (is_new)
        barrier->since = job->run->head->now;
    if (barrier->entered == job->map->rank_count)
        release(job);
    else if (is_new && job->departed >= 0)
        barrier_rank_gone(job, job->departed);
    return 0;
}

void barrier_get(struct job *job, const struct strv *keys, struct asker *asker)
{
    struct reply_message reply = {0};

    for (int i = 0; i < keys->count; i++) {
        const char *value = table_get(&job->barrier.store, keys->items[i]);

        if (value)
            *APPEND(reply.entries, reply.entry_count) =
                (struct entry){.key = keys->items[i], .value = value};
    }
    answer(asker, reply, (struct bytes){0});
    free(reply.entries);
}

void barrier_free(struct barrier *barrier)
{
    if (barrier->puts.file)
        free(text_close(&barrier->puts));
    table_clear(&barrier->store, free);
}
