#include "mapper/policy/objects.h"

/* How many objects end at or before `thread`. */
static int objects_before(const struct span *objects, int count, int thread)
{
    int low = 0, high = count;

    while (low < high) {
        int middle = low + (high - low) / 2;

        if (span_end(objects[middle]) <= thread)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct span objects_within(const struct topology *topology, enum level level, struct span threads)
{
    const struct span *objects = topology->objects[level];
    int count = topology->object_count[level];
    int first = objects_before(objects, count, threads.first);
    int end = objects_before(objects, count, span_end(threads));

    if (end < count && objects[end].first < span_end(threads))
        end++;
    return (struct span){first, end - first};
}

int package_of_core(const struct topology *topology, int core)
{
    struct span packages =
        objects_within(topology, LEVEL_PACKAGE, topology->objects[LEVEL_CORE][core]);

    return packages.count > 0 ? packages.first : -1;
}

int thread_of_cpu(const struct topology *topology, int os_index)
{
    for (int thread = 0; thread < topology->thread_count; thread++)
        if (topology->os_index[thread] == os_index)
            return thread;
    return -1;
}
