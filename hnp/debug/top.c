#include "hnp/debug/top.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "hnp/report/columns.h"
#include "hnp/report/usage.h"
#include "hnp/run/job.h"
#include "transport/protocol/codec.h"
#include "util/alloc.h"
#include "util/limits.h"
#include "util/status.h"

static const double SECONDS_TO_ANSWER = 3.5; /* less than the client waits */

enum {
    TOP_VERSION = 1,
    BUSY_PERCENT = 20,      /* below this, the ranks' CPU use is not compared */
    NOTABLE_KIB = 64 << 10, /* nor smaller differences in memory */
};

struct top_host {
    struct top *top;
    struct call call;
    struct message reply; /* its ranks are sorted */
    bool is_silent;
};

/* What is odd about a rank, the gravest first. */
enum oddity {
    ODD_SILENT,
    ODD_CROWDED,
    ODD_MOVED,
    ODD_STOPPED,
    ODD_IDLE,
    ODD_LARGE,
    ODD_COUNT,
};

static const char *const oddity_names[ODD_COUNT] = {
    "its host does not answer",   "more busy threads than CPUs",
    "not on its planned CPUs",    "stopped",
    "far less CPU use than most", "far more memory than most"};

/* A living rank. */
struct top_row {
    const struct job *job;
    int rank;
    const struct rank_usage *usage; /* NULL if its host did not answer */
    bool is_odd[ODD_COUNT];
};

struct top_rows {
    struct top_row *items;
    int count;
};

static void on_reply(void *owner, const struct message *reply)
{
    struct top_host *host = owner;
    struct usage_reply *usage = &host->reply.usage;

    host->top->open_calls--;
    host->is_silent = reply->status == REPLY_TIMEOUT;
    message_copy(reply, &host->reply);
    if (usage->rank_count)
        qsort(usage->ranks, (size_t)usage->rank_count, sizeof *usage->ranks, sender_compare);
}

static void ask_hosts(struct top *top, struct run *run)
{
    struct request *request = &run->request;

    top->host_count = request->list->registry->count;
    top->hosts = xcalloc((size_t)top->host_count + 1, sizeof *top->hosts);
    EACH_KEEPER (keeper, &request->keepers) {
        struct top_host *host = &top->hosts[keeper->host->index];

        if (keeper->ending || ranks_on_host(request, keeper->host) == 0)
            continue;
        host->top = top;
        top->open_calls++;
        call(&host->call, &keeper->peer, &(struct message){.type = MSG_USAGE},
             request->context->now + SECONDS_TO_ANSWER, on_reply, host);
    }
}

/* A rank that its host did not list has yet to start, or has just exited. */
static void add_row(struct top_rows *rows, const struct top *top, const struct job *job, int rank)
{
    int index = job_host_of(job, rank)->index;
    const struct top_host *host = &top->hosts[MIN(index, top->host_count)]; /* the last is empty */
    const struct usage_reply *reply = &host->reply.usage;
    const struct rank_usage *usage =
        reply->rank_count ? bsearch(&(struct sender){job->number, rank}, reply->ranks,
                                    (size_t)reply->rank_count, sizeof *usage, sender_compare)
                          : NULL;

    if (job->ranks[rank].state != RANK_EXITED && (usage || host->is_silent))
        *APPEND(rows->items, rows->count) = (struct top_row){job, rank, usage, {usage == NULL}};
}

static const struct map_rank *planned(const struct top_row *row)
{
    return &row->job->map->ranks[row->rank];
}

/* A rank that was left unbound has moved if it lacks any of its host's CPUs. */
static bool has_moved(const struct top_row *row)
{
    const struct cpu_set *binding = planned(row)->binding;
    CLEANUP(ints_clear) struct ints cpus = {0};
    struct error ignored;

    if (ranges_parse(row->usage->cpus, LIMIT_CPUS, &cpus, &ignored) < 0) /* it has just exited */
        return false;
    return binding ? strcmp(binding->cpus, row->usage->cpus) != 0
                   : cpus.count < job_host_of(row->job, row->rank)->topology->thread_count;
}

static int compare_ints(const void *one, const void *other)
{
    return *(const int *)one - *(const int *)other;
}

/* Sorts the numbers. Of two middle ones it takes the `upper`, or else the lower. */
static int median(struct ints *numbers, bool upper)
{
    if (numbers->count == 0)
        return 0;
    qsort(numbers->items, (size_t)numbers->count, sizeof(int), compare_ints);
    return numbers->items[(numbers->count - !upper) / 2];
}

/* Ranks are compared with the others of their program, which should be doing the same. */
static void judge_program(struct top_row *rows, int count)
{
    CLEANUP(ints_clear) struct ints percents = {0}, sizes = {0};

    for (const struct top_row *row = rows; row < rows + count; row++) {
        if (row->usage) {
            *APPEND(percents.items, percents.count) = row->usage->cpu_percent;
            *APPEND(sizes.items, sizes.count) = row->usage->memory_kib;
        }
    }
    int percent = median(&percents, true), size = median(&sizes, false);

    for (struct top_row *row = rows; row < rows + count; row++) {
        const struct rank_usage *usage = row->usage;

        if (usage == NULL)
            continue;
        row->is_odd[ODD_CROWDED] = usage->busy_threads > usage->busy_cpus;
        row->is_odd[ODD_MOVED] = has_moved(row);
        row->is_odd[ODD_STOPPED] = usage->is_stopped;
        row->is_odd[ODD_IDLE] =
            percent >= BUSY_PERCENT && usage->cpu_percent < percent / 3 && !usage->is_stopped;
        row->is_odd[ODD_LARGE] = usage->memory_kib - size > MAX(size, NOTABLE_KIB);
    }
}

static void list_rows(struct top_rows *rows, const struct top *top, const struct run *run)
{
    EACH (job, &run->jobs) {
        for (int program = 0, rank = 0;
             job->phase >= JOB_STARTING && program < job->map->program_count; program++) {
            int first = rows->count;

            for (int left = job->map->program_sizes[program]; left > 0; left--)
                add_row(rows, top, job, rank++);
            if (rows->count > first)
                judge_program(rows->items + first, rows->count - first);
        }
    }
}

static enum oddity gravest(const struct top_row *row)
{
    enum oddity oddity = 0;

    while (oddity < ODD_COUNT && !row->is_odd[oddity])
        oddity++;
    return oddity;
}

static int compare_rows(const void *one, const void *other)
{
    const struct top_row *a = one, *b = other;
    int order = (int)gravest(a) - (int)gravest(b);

    return order ? order
                 : sender_compare(&(struct sender){a->job->number, a->rank},
                                  &(struct sender){b->job->number, b->rank});
}

static void list_notes(const struct top_row *row, struct strv *notes)
{
    for (int oddity = 0; oddity < ODD_COUNT; oddity++)
        if (row->is_odd[oddity])
            strv_add(notes, oddity_names[oddity]);
}

static void add_cells(struct columns *table, const struct top_row *row)
{
    const struct map_rank *placed = planned(row);
    const struct rank_usage *usage = row->usage;
    CLEANUP(strv_clear) struct strv notes = {0};

    list_notes(row, &notes);
    CLEANUP_FREE char *note = strv_join(&notes, "; "),
                      *gpus = ranges_format(placed->gpus.items, placed->gpus.count);

    if (row->job->number > 1)
        columns_add(table, "%d,%d", row->job->number, row->rank);
    else
        columns_add(table, "%d", row->rank);
    columns_add(table, "%s", job_host_of(row->job, row->rank)->name);
    columns_add(table, "%d", usage ? usage->pid : row->job->ranks[row->rank].pid);
    columns_add(table, "%s", placed->binding ? placed->binding->cpus : "any");
    if (usage) {
        columns_add(table, "%s", usage->cpus);
        columns_add(table, "%d", usage->cpu_percent);
        columns_add(table, "%d", usage->threads);
        columns_add(table, "%d", usage->busy_threads);
        columns_add(table, "%ld", howmany(usage->memory_kib, 1024L));
    } else {
        strv_split(&table->cells, "- - - - -", " ");
    }
    columns_add(table, "%s", *gpus ? gpus : "-");
    columns_add(table, "%s", *note ? note : "-");
}

/* The advice comes first, since a terminal shows only the first lines. */
static void print_text(FILE *out, const struct run *run, struct top_rows *rows)
{
    struct columns table =
        columns_new("RANK HOST PID PLANNED ACTUAL CPU% THREADS BUSY MiB GPU NOTE");
    struct crowding crowding = {0};
    int odd = 0;

    if (rows->count)
        qsort(rows->items, (size_t)rows->count, sizeof *rows->items, compare_rows);
    for (const struct top_row *row = rows->items; row && row < rows->items + rows->count; row++) {
        add_cells(&table, row);
        odd += gravest(row) != ODD_COUNT;
        if (row->usage)
            crowding_add(&crowding, (struct sender){row->job->number, row->rank},
                         job_host_of(row->job, row->rank), row->usage->busy_threads,
                         row->usage->busy_cpus);
    }
    fprintf(out, "run %s, %.0f s old: %d rank%s running, %d odd\n", run->id,
            run->request.context->now - run->request.since, rows->count, plural(rows->count), odd);
    crowding_print(out, "", &crowding);
    columns_print(out, &table);
}

static json_t *describe_row(const struct top_row *row)
{
    const struct map_rank *placed = planned(row);
    const struct rank_usage *usage = row->usage;
    CLEANUP(strv_clear) struct strv notes = {0};

    list_notes(row, &notes);
    json_t *object =
        must_have(json_pack("{si si so si ss? so so so}", "job", row->job->number, "rank",
                            row->rank, "host", codec_text(job_host_of(row->job, row->rank)->name),
                            "pid", usage ? usage->pid : row->job->ranks[row->rank].pid,
                            "planned_cpus", placed->binding ? placed->binding->cpus : NULL, "cpus",
                            codec_text(usage ? usage->cpus : NULL), "gpus",
                            codec_ints(&placed->gpus), "notes", codec_texts(&notes)));

    if (usage) {
        json_object_set_new(object, "cpu_percent", json_integer(usage->cpu_percent));
        json_object_set_new(object, "threads", json_integer(usage->threads));
        json_object_set_new(object, "busy_threads", json_integer(usage->busy_threads));
        json_object_set_new(object, "memory_mib", json_integer(howmany(usage->memory_kib, 1024L)));
    }
    return object;
}

static void print_json(FILE *out, const struct run *run, const struct top_rows *rows)
{
    json_t *ranks = must_have(json_array());

    for (int i = 0; i < rows->count; i++)
        codec_append(ranks, describe_row(&rows->items[i]));
    json_t *all =
        must_have(json_pack("{si ss so}", "version", TOP_VERSION, "run", run->id, "ranks", ranks));

    json_dumpf(all, out, JSON_COMPACT);
    fputc('\n', out);
    json_decref(all);
}

bool top_advance(struct top *top, struct request *request)
{
    struct run *run = run_with_id(request->list, request->spec->target);
    struct top_rows rows = {0};
    struct text text;

    if (run == NULL) /* the client takes no answer for the end of the run */
        return false;
    if (top->hosts == NULL)
        ask_hosts(top, run);
    if (top->open_calls > 0)
        return true;
    list_rows(&rows, top, run);
    if (request->kind == REQUEST_TOP_JSON)
        print_json(text_open(&text), run, &rows);
    else
        print_text(text_open(&text), run, &rows);
    client_print(&request->client, FRAME_STDOUT, &text);
    free(rows.items);
    return false;
}

void top_clear(struct top *top)
{
    for (int i = 0; i < top->host_count; i++) {
        call_cancel(&top->hosts[i].call);
        message_release(&top->hosts[i].reply);
    }
    free(top->hosts);
}
