#include "hnp/base/format.h"

#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"

enum {
    LONGEST_LIST = 120
};

/* Frees `list`, a comma-separated list of `count` things, and returns it cut to a readable
 * length. */
static struct label shorten(char *list, int count)
{
    struct label label;
    const char *comma = strlen(list) > LONGEST_LIST ? memrchr(list, ',', LONGEST_LIST) : NULL;

    if (comma)
        snprintf(label.text, sizeof label.text, "%.*s,... (%d in all)", (int)(comma - list), list,
                 count);
    else
        snprintf(label.text, sizeof label.text, "%s", list);
    free(list);
    return label;
}

struct label format_numbers(struct ints *numbers)
{
    ints_make_set(numbers);
    return shorten(ranges_format(numbers->items, numbers->count), numbers->count);
}

struct label format_hosts(const struct strv *hosts)
{
    return shorten(hostnames_fold(hosts->items, hosts->count), hosts->count);
}

struct label format_group(int job, struct ints *ranks, const struct strv *hosts)
{
    struct label label;
    char of_job[32] = "";

    if (job > 1)
        snprintf(of_job, sizeof of_job, " of job %d", job);
    snprintf(label.text, sizeof label.text, "rank%s %.160s%s on %.300s", plural(ranks->count),
             format_numbers(ranks).text, of_job, format_hosts(hosts).text);
    return label;
}
