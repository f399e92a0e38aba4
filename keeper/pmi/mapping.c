#include "keeper/pmi/mapping.h"

#include <stdlib.h>
#include <string.h>

#include "transport/protocol/layout.h"
#include "util/alloc.h"
#include "util/limits.h"

enum {
    LONGEST_MAPPING = 660 /* what MPICH 4 survives */
};

/* The length of the shortest start that, repeated, gives the whole: Knuth, Morris and Pratt. */
static int shortest_period(const int *hosts, int size)
{
    CLEANUP_FREE int *border = xcalloc((size_t)size, sizeof *border);

    for (int i = 1, matched = 0; i < size; i++) {
        while (matched > 0 && hosts[i] != hosts[matched])
            matched = border[matched - 1];
        matched += hosts[i] == hosts[matched];
        border[i] = matched;
    }

    return size - border[size - 1];
}

static char *format_blocks(const int *hosts, int size)
{
    CLEANUP(ints_clear) struct ints blocks = {0};
    struct text text;
    FILE *out = text_open(&text);

    layout_encode(hosts, size, &blocks);
    fputs("(vector", out);
    for (const int *block = blocks.items; block < blocks.items + blocks.count;
         block += LAYOUT_BLOCK)
        for (int lap = 0; lap < block[LAYOUT_LAPS] && ftell(out) <= LONGEST_MAPPING; lap++)
            fprintf(out, ",(%d,%d,%d)", block[LAYOUT_FIRST], block[LAYOUT_HOSTS],
                    block[LAYOUT_EACH]);
    fputc(')', out);
    char *mapping = text_close(&text);
    if (strlen(mapping) <= LONGEST_MAPPING)
        return mapping;
    free(mapping);
    return NULL;
}

char *pmi_mapping(const struct ints *layout, int size)
{
    int *hosts = layout_expand(layout, size, LIMIT_HOSTS);

    if (hosts == NULL)
        return NULL;
    char *mapping = format_blocks(hosts, size);
    if (mapping == NULL) /* clients repeat the list until every rank is placed */
        mapping = format_blocks(hosts, shortest_period(hosts, size));
    free(hosts);
    return mapping;
}
