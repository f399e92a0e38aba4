#include "hnp/core/phrase.h"

#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"

enum {
    LONGEST_LIST = 120
};

/* Takes `list`, which stands for `count` things. */
static struct phrase shorten(char *list, int count)
{
    struct phrase phrase;
    const char *comma = strlen(list) > LONGEST_LIST ? memrchr(list, ',', LONGEST_LIST) : NULL;

    if (comma)
        snprintf(phrase.text, sizeof phrase.text, "%.*s,... (%d in all)", (int)(comma - list), list,
                 count);
    else
        snprintf(phrase.text, sizeof phrase.text, "%s", list);
    free(list);
    return phrase;
}

static int compare_ints(const void *a, const void *b)
{
    return (*(const int *)a > *(const int *)b) - (*(const int *)a < *(const int *)b);
}

struct phrase phrase_numbers(struct ints *numbers)
{
    if (numbers->count)
        qsort(numbers->items, (size_t)numbers->count, sizeof(int), compare_ints);
    return shorten(ranges_format(numbers->items, numbers->count), numbers->count);
}

struct phrase phrase_hosts(const struct strv *hosts)
{
    return shorten(hostnames_fold(hosts->items, hosts->count), hosts->count);
}

struct phrase phrase_group(int job, struct ints *ranks, const struct strv *hosts)
{
    struct phrase phrase;
    char of_job[32] = "";

    if (job > 1)
        snprintf(of_job, sizeof of_job, " of job %d", job);
    snprintf(phrase.text, sizeof phrase.text, "rank%s %.160s%s on %.300s",
             ranks->count == 1 ? "" : "s", phrase_numbers(ranks).text, of_job,
             phrase_hosts(hosts).text);
    return phrase;
}

struct phrase phrase_rank(const struct job *job, int rank)
{
    char **host = &job->map->hosts[job->map->ranks[rank].host].name;

    return phrase_group(job->number, &(struct ints){&rank, 1}, &(struct strv){host, 1});
}

struct phrase phrase_ranks(const struct job *job, struct ints *ranks)
{
    const struct map *map = job->map;
    bool *holds = xcalloc((size_t)map->host_count, sizeof *holds);
    struct strv hosts = {0};

    for (int i = 0; i < ranks->count; i++)
        holds[map->ranks[ranks->items[i]].host] = true;
    for (int host = 0; host < map->host_count; host++)
        if (holds[host])
            strv_add(&hosts, map->hosts[host].name);
    struct phrase phrase = phrase_group(job->number, ranks, &hosts);
    strv_clear(&hosts);
    free(holds);
    return phrase;
}
