#include "hnp/files/storing.h"

#include <stdlib.h>
#include <string.h>

#include "ship/mirror/conflicts.h"
#include "util/alloc.h"

void pieces_clear(struct pieces *pieces)
{
    while (pieces->count)
        free(pieces->items[--pieces->count].bytes);
}

static enum generation_outcome apply(struct home *home, struct stored_generation *generation)
{
    if (generation->is_last)
        conflicts_find_overwritten(home, generation->staging.host, &generation->lacking);
    if (generation->lacking.count == 0 &&
        merge_apply(home, &generation->staging, &generation->lacking, &generation->err) < 0)
        return GENERATION_FAILED;
    return generation->lacking.count ? GENERATION_INCOMPLETE : GENERATION_APPLIED;
}

static void store(struct home *home, struct stored_generation *generation)
{
    for (const struct piece *at = generation->pieces.items;
         !generation->is_over && at < generation->pieces.items + generation->pieces.count; at++) {
        bool has_failed =
            staging_take(&generation->staging, home, (struct bytes){at->bytes, at->size},
                         at->is_last, &generation->err) < 0;

        generation->is_over = has_failed || at->is_last;
        generation->bytes =
            has_failed ? generation->bytes : unpacker_bytes(generation->staging.unpacker);
        if (generation->is_over) {
            generation->outcome = has_failed ? GENERATION_FAILED : apply(home, generation);
            staging_clear(&generation->staging, home);
        }
    }
}

static void free_generation(struct home *home, struct stored_generation *generation)
{
    staging_clear(&generation->staging, home);
    pieces_clear(&generation->pieces);
    strv_clear(&generation->lacking);
    free(generation);
}

static void perform(struct task *task)
{
    struct storing *self = (struct storing *)task;
    int kept = 0;

    for (int i = 0; i < self->generation_count; i++) {
        if (self->generations[i]->is_dropped) {
            free_generation(&self->home, self->generations[i]);
            continue;
        }
        store(&self->home, self->generations[i]);
        self->generations[kept++] = self->generations[i];
    }
    self->generation_count = kept;
    if (self->settles) {
        self->has_conflict |= conflicts_settle(&self->home, &self->lines);
        self->home.attempt++;
    }
    self->settles = false;
}

static void discard(struct task *task)
{
    CLEANUP_FREE struct storing *self = (struct storing *)task;

    for (int i = 0; i < self->generation_count; i++)
        free_generation(&self->home, self->generations[i]);
    free(self->generations);
    strv_clear(&self->lines);
    home_clear(&self->home);
}

struct storing *storing_create(void)
{
    struct storing *self = xcalloc(1, sizeof *self);

    self->task = (struct task){.perform = perform, .discard = discard};
    return self;
}

struct stored_generation *storing_add(struct storing *self, const char *host, bool is_last)
{
    struct stored_generation *generation = xcalloc(1, sizeof *generation);

    generation->staging.host = xstrdup(host);
    generation->is_last = is_last;
    for (char *slash = generation->staging.host; (slash = strchr(slash, '/'));)
        *slash = '_';
    return *APPEND(self->generations, self->generation_count) = generation;
}
