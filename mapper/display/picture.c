#include "mapper/display/picture.h"

#include <stdlib.h>
#include <string.h>

#include "mapper/policy/objects.h"
#include "util/alloc.h"

static unsigned bit_if_inner(enum level level)
{
    return level > LEVEL_CORE && level < LEVEL_PACKAGE ? 1U << level : 0;
}

unsigned named_levels(const struct map *map)
{
    unsigned levels = 0;

    for (int i = 0; i < map->group_count; i++) {
        const struct map_policy *policy = &map->groups[i].policy;

        levels |= bit_if_inner(policy->mapping.level) | bit_if_inner(policy->ranking.level);
        if (map->groups[i].why_binding == NULL)
            levels |= bit_if_inner(policy->binding.level);
    }
    return levels;
}

const char *level_brackets(enum level level)
{
    static const char *const brackets[LEVEL_COUNT] = {
        [LEVEL_L1CACHE] = "||", [LEVEL_L2CACHE] = "<>", [LEVEL_L3CACHE] = "()",
        [LEVEL_NUMA] = "{}",    [LEVEL_PACKAGE] = "[]",
    };

    return brackets[level];
}

struct nesting nesting_of(const struct topology *topology, unsigned levels)
{
    struct nesting nesting = {{LEVEL_PACKAGE}, 1};
    const int *counts = topology->object_count;

    for (int level = LEVEL_NUMA; level > LEVEL_CORE; level--) {
        if (!(levels & 1U << level) || counts[level] == 0)
            continue;
        int at = nesting.count++;

        for (; at > 0 && counts[nesting.levels[at - 1]] > counts[level]; at--)
            nesting.levels[at] = nesting.levels[at - 1];
        nesting.levels[at] = level;
    }
    return nesting;
}

/* How many of the outer levels have one object for both this core and the one before it. */
static int shared_depth(const struct topology *topology, const struct nesting *nesting, int core)
{
    const struct span *cores = topology->objects[LEVEL_CORE];
    int depth = 0;

    while (core > 0 && core < topology->object_count[LEVEL_CORE] && depth < nesting->count &&
           objects_within(topology, nesting->levels[depth], cores[core]).first ==
               objects_within(topology, nesting->levels[depth], cores[core - 1]).first)
        depth++;
    return depth;
}

struct picture picture_new(const struct topology *topology, unsigned levels,
                           const struct ints *held)
{
    struct nesting nesting = nesting_of(topology, levels);
    size_t most_per_thread = 1 + 2 * (size_t)nesting.count;
    struct picture picture = {xcalloc((size_t)topology->thread_count * most_per_thread + 1, 1),
                              xcalloc((size_t)topology->thread_count, sizeof(int))};
    int length = 0, depth = 0;

    for (int core = 0; core < topology->object_count[LEVEL_CORE]; core++) {
        struct span threads = topology->objects[LEVEL_CORE][core];

        if (depth == nesting.count)
            picture.text[length++] = '/';
        for (; depth < nesting.count; depth++)
            picture.text[length++] = level_brackets(nesting.levels[depth])[0];
        for (int thread = threads.first; thread < span_end(threads); thread++) {
            picture.column[thread] = length;
            picture.text[length++] = held && ints_set_has(held, thread) ? HELD_MARK[0] : '.';
        }
        for (int kept = shared_depth(topology, &nesting, core + 1); depth > kept; depth--)
            picture.text[length++] = level_brackets(nesting.levels[depth - 1])[1];
    }
    return picture;
}

void picture_print(FILE *out, const struct picture *picture, const struct cpu_set *set)
{
    CLEANUP_FREE char *marked = xstrdup(picture->text);

    for (int i = 0; set && i < set->count; i++)
        marked[picture->column[set->threads[i]]] = 'B';
    fputs(marked, out);
}

void picture_free(struct picture *picture)
{
    free(picture->text);
    free(picture->column);
}

void print_escaped(FILE *out, const char *text, size_t most)
{
    size_t size = strlen(text);

    for (size_t i = 0; i < (size > most ? most - 1 : size); i++) {
        if (strchr("<>&\"", text[i]))
            fprintf(out, "&#%d;", text[i]);
        else
            fputc(text[i] >= ' ' && text[i] <= '~' ? text[i] : '?', out);
    }
    fputs(size > most ? "&#8230;" : "", out);
}
