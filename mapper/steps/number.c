/* Ranking: puts a program's placed ranks in order. Each ranking is a few stable sorts on small
 * keys, the most significant last, so it takes linear time. */
#include <stdlib.h>
#include <sys/param.h>

#include "mapper/policy/objects.h"
#include "mapper/steps/job.h"
#include "util/alloc.h"

enum key {
    KEY_HOST,   /* in the order that hosts were first used */
    KEY_OBJECT, /* within the host */
    KEY_ROUND,  /* how many of the program's ranks that object had before this one */
    KEY_COUNT,
};

struct sort_entry {
    int keys[KEY_COUNT];
    int index; /* within the program, in mapping order */
};

static void sort_by(struct sort_entry *entries, int count, enum key key)
{
    CLEANUP_FREE struct sort_entry *unsorted = xmemdup(entries, (size_t)count * sizeof *entries);
    int lowest = entries[0].keys[key], highest = lowest;

    for (int i = 0; i < count; i++) {
        lowest = MIN(lowest, entries[i].keys[key]);
        highest = MAX(highest, entries[i].keys[key]);
    }
    CLEANUP_FREE int *starts = xcalloc((size_t)(highest - lowest) + 2, sizeof(int));
    for (int i = 0; i < count; i++)
        starts[entries[i].keys[key] - lowest + 1]++;
    for (int value = 0; value < highest - lowest; value++)
        starts[value + 1] += starts[value];
    for (int i = 0; i < count; i++)
        entries[starts[unsorted[i].keys[key] - lowest]++] = unsorted[i];
}

/* Sets the object and round of one host's entries. Ranks mapped to something larger than the
 * ranking's objects are spread over those within it. */
static void key_host(const struct map_job *job, const struct target *target,
                     struct sort_entry *entries, int count, const struct map_rank *ranks)
{
    const struct topology *topology = target->host->topology;
    const struct ranking *ranking = &job->policy.ranking;
    enum level mapped = ranking->by == RANK_BY_NODE ? LEVEL_NODE : target->level;
    enum level level = ranking->has_level ? ranking->level : mapped;
    int *assigned = xcalloc((size_t)topology->thread_count, sizeof(int)); /* by first thread */
    CLEANUP_FREE int *rounds = xcalloc((size_t)object_count(target, level) + 1, sizeof(int));

    for (int i = 0; i < count; i++) {
        const struct cpu_set *set = ranks[entries[i].index].locale;
        struct span locale =
            set ? (struct span){set->threads[0], set->count} : topology->objects[LEVEL_NODE][0];
        struct span objects = objects_within(topology, level, locale);
        int object = objects.first + assigned[locale.first]++ % MAX(1, objects.count);

        entries[i].keys[KEY_OBJECT] = object;
        entries[i].keys[KEY_ROUND] = rounds[object]++;
    }
    free(assigned);
}

static void sort_entries(struct sort_entry *entries, int count, enum rank_by by)
{
    sort_by(entries, count, KEY_OBJECT);
    if (by == RANK_BY_OBJECT)
        sort_by(entries, count, KEY_ROUND);
    sort_by(entries, count, KEY_HOST);
    if (by == RANK_BY_SPAN || by == RANK_BY_NODE)
        sort_by(entries, count, KEY_ROUND);
}

void number_ranks(const struct map_job *job, const struct program_ranks *program)
{
    enum rank_by by = job->policy.ranking.by;
    struct map_rank *ranks = &job->map->ranks[program->first];
    int count = program->count;

    if (by == RANK_BY_LIST || count == 0)
        return;
    CLEANUP_FREE struct sort_entry *entries = xcalloc((size_t)count, sizeof *entries);
    for (int i = 0; i < count; i++)
        entries[i] = (struct sort_entry){{[KEY_HOST] = job->targets[ranks[i].host].first_use}, i};
    sort_by(entries, count, KEY_HOST);
    for (int first = 0, end = 0; by != RANK_BY_SLOT && first < count; first = end) {
        while (end < count && entries[end].keys[KEY_HOST] == entries[first].keys[KEY_HOST])
            end++;
        key_host(job, &job->targets[ranks[entries[first].index].host], entries + first, end - first,
                 ranks);
    }
    if (by != RANK_BY_SLOT)
        sort_entries(entries, count, by);
    CLEANUP_FREE struct map_rank *placed = xmemdup(ranks, (size_t)count * sizeof *ranks);
    for (int i = 0; i < count; i++)
        ranks[i] = placed[entries[i].index];
}
