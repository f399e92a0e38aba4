#include "hnp/exchange/barrier.h"

#include <stdlib.h>
#include <string.h>

#include "util/limits.h"
#include "util/status.h"

/* MPICH reads every host's address, one after another. A host that keeps asking is sent all puts,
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

static struct barrier *find_or_add(struct table *barriers, const struct job *job)
{
    struct barrier *barrier = table_get(barriers, job->name);

    if (barrier)
        return barrier;
    barrier = xcalloc(1, sizeof *barrier);
    barrier->has_entered = xcalloc((size_t)job->map->rank_count, sizeof *barrier->has_entered);
    barrier->gets = xcalloc((size_t)job->map->host_count, sizeof *barrier->gets);
    text_open(&barrier->puts);
    table_put(barriers, job->name, barrier);
    return barrier;
}

const struct barrier *barrier_find_open(const struct table *barriers, const struct job *job)
{
    const struct barrier *barrier = job->map ? table_get(barriers, job->name) : NULL;

    return barrier && barrier->entered ? barrier : NULL;
}

static void release(struct barrier *barrier, const struct job *job)
{
    size_t before = barrier->released;

    shared_bytes_release(barrier->all);
    barrier->all = NULL;
    barrier->released = (size_t)ftell(barrier->puts.file);
    struct message message = {
        .type = MSG_BARRIER, .from.job = job->number, .barrier.partial = true};
    if (fence_is_pushed(barrier->released - before, job->map->used_host_count)) {
        message.barrier.partial = false;
        message.data = released_since(barrier, before);
    }
    for (int i = 0; i < job->map->host_count; i++) {
        if (message.barrier.partial)
            barrier->gets[i] = 0;
        if (job_keeper(job, i))
            peer_send(&job_keeper(job, i)->peer, &message);
    }
    barrier->entered = 0;
    memset(barrier->has_entered, 0, job->map->rank_count * sizeof *barrier->has_entered);
}

void barrier_rank_gone(const struct table *barriers, struct job *job, int rank)
{
    const struct barrier *barrier = barrier_find_open(barriers, job);

    if (barrier && !barrier->has_entered[rank])
        job_fail(job, STATUS_FAILED,
                 "%s has exited, so the barrier that its job waits in cannot complete",
                 format_rank(job, rank).text);
}

int barrier_enter(struct table *barriers, struct job *job, const struct message *message,
                  struct error *err)
{
    struct barrier *barrier = find_or_add(barriers, job);
    const struct ints *ranks = &message->barrier.ranks;
    bool is_new = barrier->entered == 0;

    if (ranks->count == 0 || !are_pairs(message->data))
        return fail(err, "it sent a malformed barrier message");
    if (message->data.size)
        fwrite(message->data.start, 1, message->data.size, barrier->puts.file);
    for (int i = 0; i < ranks->count; i++) {
        barrier->entered += !barrier->has_entered[ranks->items[i]];
        barrier->has_entered[ranks->items[i]] = true;
    }
    if (is_new)
        barrier->since = job->request->context->now;
    if (barrier->entered == job->map->rank_count)
        release(barrier, job);
    else if (is_new && job->departed >= 0)
        barrier_rank_gone(barriers, job, job->departed);
    return 0;
}

void barrier_get(struct table *barriers, struct job *job, const struct message *message,
                 struct asker asker)
{
    struct barrier *barrier = find_or_add(barriers, job);
    const struct strv *keys = &message->keys.keys;
    int gets = ++barrier->gets[job->map->ranks[message->from.rank].host];
    bool wants_all = gets == GETS_BEFORE_ALL && barrier->released <= LIMIT_FRAME_BYTES / 2;
    struct found_reply found = {0};

    store_puts(&barrier->store, released_since(barrier, barrier->stored));
    barrier->stored = barrier->released;
    for (int i = 0; i < keys->count; i++) {
        const char *value = table_get(&barrier->store, keys->items[i]);

        if (value)
            *APPEND(found.entries, found.entry_count) =
                (struct entry){.key = keys->items[i], .value = value};
    }
    if (wants_all && barrier->all == NULL)
        barrier->all = shared_bytes_take(
            xmemdup(released_since(barrier, 0).start, barrier->released), barrier->released);
    answer_shared(&asker, (struct message){.found = found}, wants_all ? barrier->all : NULL);
    free(found.entries);
}

void barrier_drop_job(struct table *barriers, const struct job *job)
{
    struct barrier *barrier = table_remove(barriers, job->name);

    if (barrier == NULL)
        return;
    free(text_close(&barrier->puts));
    table_clear(&barrier->store, free);
    shared_bytes_release(barrier->all);
    free(barrier->has_entered);
    free(barrier->gets);
    free(barrier);
}
