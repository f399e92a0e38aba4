#include "hnp/report/columns.h"

#include <string.h>
#include <sys/param.h>

#include "util/alloc.h"

struct columns columns_new(const char *titles)
{
    struct columns columns = {0};

    strv_split(&columns.cells, titles, " ");
    columns.count = columns.cells.count;
    return columns;
}

void columns_add(struct columns *columns, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *cell = xvasprintf(format, arguments);
    va_end(arguments);
    strv_take(&columns->cells, scrub_controls(cell, ' ', "")); /* lest it break the row */
}

void columns_end_row(struct columns *columns)
{
    while (columns->cells.count % columns->count)
        strv_add(&columns->cells, "-");
}

void columns_print(FILE *out, struct columns *columns)
{
    CLEANUP_FREE int *widths = xcalloc((size_t)columns->count, sizeof *widths);
    char **cells = columns->cells.items;

    for (int i = 0; i < columns->cells.count; i++)
        widths[i % columns->count] = MAX(widths[i % columns->count], (int)strlen(cells[i]));
    for (int i = 0; i < columns->cells.count; i++) {
        if ((i + 1) % columns->count)
            fprintf(out, "%-*s  ", widths[i % columns->count], cells[i]);
        else
            fprintf(out, "%s\n", cells[i]);
    }
    strv_clear(&columns->cells);
}
