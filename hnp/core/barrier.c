#include "hnp/core/barrier.h"

#include <stdlib.h>
#include <string.h>

#include "hnp/core/outcome.h"
#include "hnp/core/phrase.h"
#include "hnp/core/post.h"
#include "mapper/steps/words.h"
#include "util/limits.h"
#include "util/status.h"

/* MPICH reads every host's address, one after another. A host that keeps asking is sent the lot,
 * or each of N hosts would make N round trips. */
enum {
    GETS_BEFORE_ALL = 32
};

static bool are_pairs(struct bytes puts)
{
    size_t ends = 0;

    for (size_t i = 0; i < puts.size; i++)
        ends += puts.start[i] == '\0';
    return ends % 2 == 0 && (puts.size == 0 || puts.start[puts.size - 1] == '\0');
}

static void store_puts(struct table *store, struct bytes puts)
{
    for (size_t at = 0; at < puts.size;) {
        const char *key = puts.start + at, *value = key + strlen(key) + 1;

        free(table_put(store, key, xstrdup(value)));
        at += strlen(key) + strlen(value) + 2;
    }
}

bool fence_is_pushed(size_t size, int host_count)
{
    return size <= FENCE_PUSH_LIMIT && size * (size_t)host_count <= FENCE_PUSH_BUDGET;
}

/* The released puts from an offset on. */
static struct bytes released_since(struct barrier *barrier, size_t offset)
{
    if (barrier->released == 0)
        return (struct bytes){0};
    if (fflush(barrier->puts.file) != 0)
        out_of_memory();
    return (struct bytes){barrier->puts.bytes + offset, barrier->released - offset};
}

static void release(struct job *job)
{
    struct barrier *barrier = &job->barrier;
    size_t before = barrier->released;

    barrier->released = (size_t)ftell(barrier->puts.file);
    struct message message = {.type = MSG_RELEASE, .release = {job->number, true}};
    if (fence_is_pushed(barrier->released - before, used_host_count(job->map))) {
        message.release.partial = false;
        message.data = released_since(barrier, before);
    }
    for (int i = 0; i < job->map->host_count; i++) {
        struct post *post = post_find(job->run, job->hosts[i].node);

        if (message.release.partial)
            job->hosts[i].gets = 0;
        if (post && job->map->hosts[i].rank_count)
            post_send(post, &message);
    }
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

void barrier_get(struct job *job, int rank, const struct keys_message *request, struct asker *asker)
{
    struct barrier *barrier = &job->barrier;
    const struct strv *keys = &request->keys;
    struct job_host *host = &job->hosts[job->map->ranks[rank].host];
    bool wants_all = ++host->gets == GETS_BEFORE_ALL && barrier->released <= LIMIT_FRAME_BYTES / 2;
    struct reply_message reply = {0};

    store_puts(&barrier->store, released_since(barrier, barrier->stored));
    barrier->stored = barrier->released;
    for (int i = 0; i < keys->count; i++) {
        const char *value = table_get(&barrier->store, keys->items[i]);

        if (value)
            *APPEND(reply.entries, reply.entry_count) =
                (struct entry){.key = keys->items[i], .value = value};
    }
    answer(asker, reply, wants_all ? released_since(barrier, 0) : (struct bytes){0});
    free(reply.entries);
}

void barrier_free(struct barrier *barrier)
{
    if (barrier->puts.file)
        free(text_close(&barrier->puts));
    table_clear(&barrier->store, free);
}
