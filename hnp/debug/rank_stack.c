#include "hnp/debug/rank_stack.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "hnp/base/format.h"
#include "transport/protocol/codec.h"
#include "util/alloc.h"
#include "util/table.h"

enum {
    WIDEST_LABEL = 30
};

/* Ranks of one job whose stacks read the same. */
struct stack_group {
    int job;
    struct ints ranks;
    const char *host; /* NULL if they have several */
    char *line, *label;
};

struct stack_groups {
    struct stack_group **items;
    int count;
};

static int rarest_first(const void *one, const void *other)
{
    const struct stack_group *a = *(struct stack_group *const *)one,
                             *b = *(struct stack_group *const *)other;

    if (a->ranks.count != b->ranks.count)
        return a->ranks.count - b->ranks.count;
    return a->job != b->job ? a->job - b->job : a->ranks.items[0] - b->ranks.items[0];
}

static struct stack_groups merge(const struct rank_stack *ranks, int count, bool is_whole)
{
    struct stack_groups groups = {0};
    struct table by_key = {0};

    for (const struct rank_stack *rank = ranks; rank < ranks + count; rank++) {
        CLEANUP_FREE char *line = rank_stack_line(rank, is_whole),
                          *key = xasprintf("%d %s", rank->who.job, line);
        struct stack_group *group = table_get(&by_key, key);

        if (group == NULL) {
            group = *APPEND(groups.items, groups.count) = xmalloc(sizeof *group);
            *group = (struct stack_group){
                .job = rank->who.job, .host = rank->host, .line = xstrdup(line)};
            table_put(&by_key, key, group);
        }
        *APPEND(group->ranks.items, group->ranks.count) = rank->who.rank;
        group->host = group->host == rank->host ? group->host : NULL;
    }
    table_clear(&by_key, NULL);
    if (groups.count)
        qsort(groups.items, (size_t)groups.count, sizeof(struct stack_group *), rarest_first);
    return groups;
}

static void free_groups(struct stack_groups groups)
{
    for (int i = 0; i < groups.count; i++) {
        free(groups.items[i]->ranks.items);
        free(groups.items[i]->line);
        free(groups.items[i]->label);
        free(groups.items[i]);
    }
    free(groups.items);
}

static char *label_of(struct stack_group *group)
{
    struct text text;
    FILE *out = text_open(&text);

    fprintf(out, "rank%s %s", plural(group->ranks.count), format_numbers(&group->ranks).text);
    if (group->job > 1)
        fprintf(out, " of job %d", group->job);
    if (group->host)
        fprintf(out, " (%s)", group->host);
    return text_close(&text);
}

void rank_stacks_print(FILE *out, const struct rank_stack *ranks, int count, bool is_whole)
{
    struct stack_groups groups = merge(ranks, count, is_whole);
    int width = 0;

    for (int i = 0; i < groups.count; i++) {
        groups.items[i]->label = label_of(groups.items[i]);
        width = MAX(width, MIN((int)strlen(groups.items[i]->label), WIDEST_LABEL));
    }
    for (int i = 0; i < groups.count; i++)
        fprintf(out, "%-*s   %s\n", width, groups.items[i]->label, groups.items[i]->line);
    free_groups(groups);
}

static json_t *describe_frames(const struct rank_stack *rank, const struct ints *frames)
{
    json_t *list = must_have(json_array());

    for (int i = frames->count - 1; i >= 0; i--) {
        const struct stack_frame *frame = &rank->frames[frames->items[i]];

        codec_append(list,
                     json_pack("{so so so so so}", "function", codec_text(frame->function), "file",
                               codec_text(frame->file), "line",
                               frame->line ? json_integer(frame->line) : json_null(), "module",
                               codec_text(frame->module), "offset", codec_text(frame->offset)));
    }
    return list;
}

static json_t *describe_rank(const struct rank_stack *rank)
{
    const struct stack_process *process =
        rank->process ? rank->process : &(struct stack_process){0};
    json_t *threads = must_have(json_array());

    for (int i = 0; i < process->thread_count; i++) {
        const struct stack_thread *thread = &process->threads[i];

        codec_append(threads,
                     json_pack("{si so so so}", "id", thread->id, "name", codec_text(thread->name),
                               "problem", codec_text(thread->problem), "frames",
                               describe_frames(rank, &thread->frames)));
    }
    return json_pack("{si si so so so so so so}", "job", rank->who.job, "rank", rank->who.rank,
                     "host", codec_text(rank->host), "pid",
                     process->pid ? json_integer(process->pid) : json_null(), "program",
                     codec_text(process->program), "problem",
                     codec_text(rank->process ? process->threads[0].problem : rank->problem),
                     "threads", threads, "python", describe_frames(rank, &process->python));
}

static json_t *describe_group(const struct stack_group *group)
{
    return json_pack("{si so so}", "job", group->job, "ranks", codec_ints(&group->ranks), "stack",
                     codec_text(group->line));
}

static void print_item(FILE *out, int index, json_t *item)
{
    fputs(index ? "," : "", out);
    json_dumpf(must_have(item), out, JSON_COMPACT);
    json_decref(item);
}

/* Item by item, since a tree of all would take many times the memory of its text. */
void rank_stacks_print_json(FILE *out, const struct rank_stack *ranks, int count, const char *id)
{
    struct stack_groups groups = merge(ranks, count, false);

    fprintf(out, "{\"version\":1,\"id\":\"%s\",\"groups\":[", id);
    for (int i = 0; i < groups.count; i++)
        print_item(out, i, describe_group(groups.items[i]));
    fputs("],\"ranks\":[", out);
    for (int i = 0; i < count; i++)
        print_item(out, i, describe_rank(&ranks[i]));
    fputs("]}\n", out);
    free_groups(groups);
}
