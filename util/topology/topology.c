/* A topology's wire form. Fields are separated by ';': the CPU quota, the steps from each OS index
 * to the next, then for each level from core to package the sizes of its objects, where a negative
 * size skips threads that are in none. A field is a list of runs, and "4:-3*7" is 4,-3 seven times,
 * so a machine's size hardly shows in the text. */
#include "util/topology/topology.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "util/alloc.h"
#include "util/limits.h"
#include "util/ranges.h"

enum {
    LONGEST_PERIOD = 8, /* the most threads a core has */
};

static int count_repeats(const int *numbers, int count, int period)
{
    int length = period;

    while (length < count && numbers[length] == numbers[length - period])
        length++;
    return length / period;
}

/* Prints one run from the start of `numbers` and returns how many it covers. */
static int print_run(FILE *out, const int *numbers, int count)
{
    int period = 1, repeats = 1;

    for (int tried = 1; tried <= LONGEST_PERIOD && tried * 2 <= count; tried++) {
        int found = count_repeats(numbers, count, tried);

        if (found > 1 && found * tried > repeats * period) {
            period = tried;
            repeats = found;
        }
    }
    for (int i = 0; i < period; i++)
        fprintf(out, "%s%d", i ? ":" : "", numbers[i]);
    if (repeats > 1)
        fprintf(out, "*%d", repeats);
    return period * repeats;
}

static void print_field(FILE *out, const int *numbers, int count)
{
    fputc(';', out);
    for (int at = 0; at < count;) {
        fputs(at ? "," : "", out);
        at += print_run(out, numbers + at, count - at);
    }
}

char *topology_encode(const struct topology *topology)
{
    CLEANUP_FREE int *numbers = xcalloc((size_t)topology->thread_count, sizeof(int));
    struct text text;
    FILE *out = text_open(&text);

    fprintf(out, "%d", topology->cpu_quota);
    for (int i = 0; i < topology->thread_count; i++)
        numbers[i] = topology->os_index[i] - (i ? topology->os_index[i - 1] : 0);
    print_field(out, numbers, topology->thread_count);
    for (int level = LEVEL_CORE; level < LEVEL_NODE; level++) {
        int count = 0, end = 0;

        for (int i = 0; i < topology->object_count[level]; i++) {
            struct span object = topology->objects[level][i];

            if (object.first > end)
                numbers[count++] = end - object.first;
            numbers[count++] = object.count;
            end = object.first + object.count;
        }
        print_field(out, numbers, count);
    }
    return text_close(&text);
}

static bool read_run(char *run, struct ints *numbers)
{
    char *pattern = strsep(&run, "*");
    int start = numbers->count, repeats = 1;

    if (run && !parse_int(run, 1, LIMIT_CPUS, &repeats))
        return false;
    for (const char *word; (word = strsep(&pattern, ":"));) {
        if (numbers->count == LIMIT_CPUS ||
            !parse_int(word, -LIMIT_CPUS, LIMIT_CPUS, APPEND(numbers->items, numbers->count)))
            return false;
    }
    int period = numbers->count - start;
    if ((long long)period * repeats > LIMIT_CPUS - start)
        return false;
    for (int i = 0; i < period * (repeats - 1); i++) {
        int number = numbers->items[start + i];

        *APPEND(numbers->items, numbers->count) = number;
    }
    return true;
}

/* Replaces `numbers` with the next field. */
static bool read_field(char **cursor, struct ints *numbers)
{
    char *field = strsep(cursor, ";");

    numbers->count = 0;
    if (field == NULL || *field == '\0')
        return field != NULL;
    for (char *run; (run = strsep(&field, ","));)
        if (!read_run(run, numbers))
            return false;
    return true;
}

static bool add_threads(struct topology *topology, const struct ints *steps)
{
    unsigned char taken[LIMIT_CPUS / NBBY] = {0};

    for (int i = 0, index = 0; i < steps->count; i++) {
        index += steps->items[i];
        if (index < 0 || index >= LIMIT_CPUS || isset(taken, index))
            break;
        setbit(taken, index);
        topology_add_thread(topology, index);
    }
    return topology->thread_count > 0 && topology->thread_count == steps->count;
}

static bool add_objects(struct topology *topology, enum level level, const struct ints *sizes)
{
    int end = 0;

    for (int i = 0; i < sizes->count; i++) {
        int size = sizes->items[i];

        if (size == 0 || abs(size) > topology->thread_count - end)
            return false;
        if (size > 0)
            topology_add_object(topology, level, (struct span){end, size});
        else if (level == LEVEL_CORE)
            return false;
        end += abs(size);
    }
    return level != LEVEL_CORE || end == topology->thread_count;
}

struct topology *topology_decode(const char *text, struct error *err)
{
    struct topology *topology = xcalloc(1, sizeof *topology);
    CLEANUP(ints_clear) struct ints numbers = {0};
    char *copy = xstrdup(text), *cursor = copy;
    bool sound = parse_int(strsep(&cursor, ";"), 0, LIMIT_CPUS, &topology->cpu_quota) &&
                 read_field(&cursor, &numbers) && add_threads(topology, &numbers);

    for (int level = LEVEL_CORE; sound && level < LEVEL_NODE; level++)
        sound = read_field(&cursor, &numbers) && add_objects(topology, level, &numbers);
    if (!sound || cursor != NULL) {
        error_set(err, "the description of its CPUs is malformed");
        topology_free(topology);
        topology = NULL;
    }
    free(copy);
    return topology;
}

void topology_add_object(struct topology *topology, enum level level, struct span threads)
{
    *APPEND(topology->objects[level], topology->object_count[level]) = threads;
}

void topology_add_thread(struct topology *topology, int os_index)
{
    if (topology->thread_count == 0)
        topology_add_object(topology, LEVEL_NODE, (struct span){0});
    topology->objects[LEVEL_NODE]->count++;
    topology_add_object(topology, LEVEL_HWTHREAD, (struct span){topology->thread_count, 1});
    *APPEND(topology->os_index, topology->thread_count) = os_index;
}

void topology_free(struct topology *topology)
{
    if (topology == NULL)
        return;
    for (int level = 0; level < LEVEL_COUNT; level++)
        free(topology->objects[level]);
    if (topology->described_devices)
        devices_clear(topology->described_devices);
    free(topology->described_devices);
    free(topology->os_index);
    free(topology);
}

void topology_release(void *topology)
{
    topology_free(topology);
}
