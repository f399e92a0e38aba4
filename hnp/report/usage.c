#include "hnp/report/usage.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "hnp/base/format.h"
#include "hnp/report/columns.h"
#include "util/alloc.h"

/* One row of the table: a field of struct total_usage, and how it is printed. */
struct figure {
    const char *name;
    size_t offset;
    double unit;
    int decimals;
};

static struct label name_rank(struct sender who, const struct host *host)
{
    return format_group(who.job, &(struct ints){&who.rank, 1},
                        &(struct strv){(char *[]){host->name}, 1});
}

void crowding_add(struct crowding *crowding, struct sender who, const struct host *host,
                  int threads, int cpus)
{
    if (cpus == 0 || threads <= cpus)
        return;
    if (crowding->count++ == 0 ||
        (long long)threads * crowding->cpus > (long long)crowding->threads * cpus)
        *crowding = (struct crowding){crowding->count, who, host, threads, cpus};
}

void crowding_print(FILE *out, const char *prefix, const struct crowding *crowding)
{
    int others = crowding->count - 1;

    if (crowding->count == 0)
        return;
    fprintf(out, "%s%s: %d busy threads on %d CPU%s", prefix,
            name_rank(crowding->who, crowding->host).text, crowding->threads, crowding->cpus,
            plural(crowding->cpus));
    if (others)
        fprintf(out, ", and %d more rank%s with too few CPUs", others, plural(others));
    fputs("\n  fix: ", out);
    if (crowding->threads <= usable_cpus(crowding->host->topology, false))
        fprintf(out, "give each rank its cores with --threads-per-rank %d, or ", crowding->threads);
    else if (crowding->cpus < crowding->host->topology->thread_count)
        fputs("let them use the whole host with --bind-to none, or ", out);
    fprintf(out, "start fewer threads, as with OMP_NUM_THREADS=%d\n", crowding->cpus);
}

static int value_of_figure(const struct usage_record *record, const struct figure *figure)
{
    return *(const int *)((const char *)&record->used + figure->offset);
}

static int compare_records(const void *one, const void *other, void *figure)
{
    const struct usage_record *a = one, *b = other;
    int order = value_of_figure(a, figure) - value_of_figure(b, figure);

    return order ? order : sender_compare(&a->who, &b->who);
}

/* Sorts the records. */
static void add_row(struct columns *table, struct usage_record *records, int count,
                    struct figure figure)
{
    qsort_r(records, (size_t)count, sizeof *records, compare_records, &figure);
    const struct usage_record *least = &records[0], *most = &records[count - 1];
    double median = ((double)value_of_figure(&records[(count - 1) / 2], &figure) +
                     value_of_figure(&records[count / 2], &figure)) /
                    2;

    columns_add(table, "  %s", figure.name);
    columns_add(table, "%.*f (%s)", figure.decimals, value_of_figure(least, &figure) / figure.unit,
                name_rank(least->who, least->host).text);
    columns_add(table, "%.*f", figure.decimals, median / figure.unit);
    columns_add(table, "%.*f (%s)", figure.decimals, value_of_figure(most, &figure) / figure.unit,
                name_rank(most->who, most->host).text);
}

void usage_report(struct run *run)
{
    static const struct figure figures[] = {
        {"time, s", offsetof(struct total_usage, centiseconds), 100, 2},
        {"CPU use, %", offsetof(struct total_usage, cpu_percent), 1, 0},
        {"peak memory, MiB", offsetof(struct total_usage, peak_kib), 1024, 0},
    };
    struct crowding crowding = {0};
    struct text text;

    if (run->usage_count == 0)
        return;
    struct columns table = columns_new("FIGURE LEAST MEDIAN MOST");

    table.cells.items[0][0] = '\0'; /* the rows' names need no title */
    for (int i = 0; i < COUNT_OF(figures); i++)
        add_row(&table, run->usage, run->usage_count, figures[i]);
    for (const struct usage_record *at = run->usage; at < run->usage + run->usage_count; at++)
        crowding_add(&crowding, at->who, at->host, at->used.busy_threads, at->used.busy_cpus);
    fprintf(text_open(&text), "muster: usage of %d rank%s:\n", run->usage_count,
            plural(run->usage_count));
    columns_print(text.file, &table);
    crowding_print(text.file, "muster: ", &crowding);
    client_print(&run->request.client, FRAME_STDERR, &text);
    run->usage_count = 0;
}
