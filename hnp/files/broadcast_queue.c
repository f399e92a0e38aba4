#include "hnp/files/broadcast_queue.h"

#include <stdlib.h>

#include "ship/archive/wanted.h"
#include "util/alloc.h"

struct wanting_hosts {
    struct bytes wanted;
    struct digest wish; /* its hash */
    struct host **hosts;
    int count;
};

void broadcast_queue_add(struct broadcast_queue *self, struct host *host, struct bytes wanted)
{
    const struct manifest *manifest = &self->bundle->manifest;
    struct digest wish = digest_of(wanted.start, wanted.size);
    struct wanting_hosts *group = table_get(&self->by_wish, wish.text);

    if (group == NULL) {
        group = *APPEND(self->groups, self->count) = xmalloc(sizeof *group);
        *group =
            (struct wanting_hosts){{xmemdup(wanted.start, wanted.size), wanted.size}, .wish = wish};
        table_put(&self->by_wish, wish.text, group);
        for (int i = 0; i < manifest->count; i++)
            self->total += bitmap_has(wanted.start, i) ? manifest->entries[i].size : 0;
    }
    *APPEND(group->hosts, group->count) = host;
}

static void free_group(struct wanting_hosts *group)
{
    free((char *)group->wanted.start);
    free(group->hosts);
    free(group);
}

static void name_largest(const struct broadcast_queue *self, struct bytes wanted)
{
    CLEANUP_FREE char *text = bundle_name_largest(self->bundle, wanted);

    if (text && client_is_news(self->keepers->client, "the largest packages"))
        client_say(self->keepers->client, "%s", text);
}

/* NULL if none of the group's hosts is left. */
static struct broadcast *begin_next(struct broadcast_queue *self)
{
    struct wanting_hosts *group = self->groups[self->next++];
    struct keeper_list alike = {0};
    struct broadcast *broadcast = NULL;

    table_remove(&self->by_wish, group->wish.text);
    for (int i = 0; i < group->count; i++)
        if (keepers_find_active(self->keepers, group->hosts[i]))
            *APPEND(alike.items, alike.count) = keepers_find(self->keepers, group->hosts[i]);
    if (alike.count) {
        name_largest(self, group->wanted);
        broadcast = broadcast_create(&alike, self->sources, &self->bundle->manifest, group->wanted,
                                     self->job, self->handler);
    }
    free(alike.items);
    free_group(group);
    return broadcast;
}

/* Keeps one of the places in `running` busy. Returns 1 if there is nothing left for it. */
static int advance_one(struct broadcast_queue *self, struct broadcast **running, struct error *err)
{
    while (*running || self->next < self->count) {
        if (*running == NULL && (*running = begin_next(self)) == NULL)
            continue;
        int result = broadcast_advance(*running, err);

        if (result <= 0)
            return result;
        self->done += broadcast_progress(*running);
        broadcast_free(*running);
        *running = NULL;
    }
    return 1;
}

int broadcast_queue_advance(struct broadcast_queue *self, struct error *err)
{
    bool is_done = true;

    for (int i = 0; i < BROADCASTS_AT_ONCE; i++) {
        int result = advance_one(self, &self->running[i], err);

        if (result < 0)
            return -1;
        is_done &= result;
    }
    return is_done;
}

long long broadcast_queue_done(const struct broadcast_queue *self)
{
    long long done = self->done;

    for (int i = 0; i < BROADCASTS_AT_ONCE; i++)
        done += self->running[i] ? broadcast_progress(self->running[i]) : 0;
    return done;
}

void broadcast_queue_clear(struct broadcast_queue *self)
{
    for (int i = 0; i < BROADCASTS_AT_ONCE; i++)
        if (self->running[i])
            broadcast_free(self->running[i]);
    while (self->next < self->count)
        free_group(self->groups[self->next++]);
    table_clear(&self->by_wish, NULL);
    free(self->groups);
}
