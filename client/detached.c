#include "client/detached.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "client/record.h"
#include "transport/protocol/codec.h"
#include "util/alloc.h"

enum {
    MOST_ENDED_SHOWN = 10,
    LONGEST_COMMAND = 50
};

static const char *const state_names[] = {"running", "ended", "lost"};

struct records {
    struct record *items;
    int count;
};

static int by_start(const void *one, const void *other)
{
    const struct record *a = one, *b = other;
    int order = strcmp(a->start.time, b->start.time);

    return order ? order : a->start.pid - b->start.pid;
}

static struct records read_records(const char *cluster)
{
    struct records records = {0};
    CLEANUP(strv_clear) struct strv ids = {0};
    struct record record;
    struct error ignored; /* a damaged record is skipped; --attach reports why */

    record_list(&ids);
    for (int i = 0; i < ids.count; i++) {
        if (record_open(&record, ids.items[i], &ignored) == 0 &&
            (!cluster || (record.start.cluster && strcmp(record.start.cluster, cluster) == 0)))
            *APPEND(records.items, records.count) = record;
        else
            record_close(&record);
    }
    if (records.count)
        qsort(records.items, (size_t)records.count, sizeof *records.items, by_start);
    return records;
}

static void free_records(struct records records)
{
    for (int i = 0; i < records.count; i++)
        record_close(&records.items[i]);
    free(records.items);
}

static void print_row(FILE *out, const struct record *record)
{
    CLEANUP_FREE char *command = scrub_controls(strv_join(&record->start.argv, " "), ' ', "");
    CLEANUP_FREE char *problem = scrub_controls(xstrdup(record->end.problem), ' ', "");
    int shown = (int)strnlen(command, LONGEST_COMMAND);
    char started[32] = "?", status[16] = "-", length[32] = "-";
    int seconds = record->end.seconds;
    struct tm parts = {0};

    if (strptime(record->start.time, "%Y-%m-%dT%TZ", &parts))
        strftime(started, sizeof started, "%F %R", localtime_r(&(time_t){timegm(&parts)}, &parts));
    if (record->state == RECORD_ENDED) {
        snprintf(status, sizeof status, "%d", record->end.status);
        snprintf(length, sizeof length, "%d:%02d:%02d", seconds / 3600, seconds / 60 % 60,
                 seconds % 60);
    }
    while (shown > 0 && (command[shown] & 0xc0) == 0x80) /* within a character of UTF-8 */
        shown--;
    fprintf(out, "%-8s  %-7s  %-6s  %-16s  %-8s  %.*s%s\n", record->start.id,
            state_names[record->state], status, started, length, shown, command,
            command[shown] ? "..." : "");
    if (problem)
        fprintf(out, "  its output is not whole: %s\n", problem);
}

void detached_print(FILE *out, const char *cluster, bool shows_all)
{
    struct records records = read_records(cluster);
    int hidden = 0;

    if (records.count)
        fputs("\nDetached runs:\nID        STATE    STATUS  STARTED           TIME      COMMAND\n",
              out);
    for (int i = 0; i < records.count; i++) {
        if (shows_all || records.items[i].state == RECORD_RUNNING ||
            i >= records.count - MOST_ENDED_SHOWN)
            print_row(out, &records.items[i]);
        else
            hidden++;
    }
    if (hidden)
        fprintf(out, "With -v: %d older one%s too.\n", hidden, plural(hidden));
    free_records(records);
}

static json_t *describe(const struct record *record)
{
    const struct record_start *start = &record->start;
    bool has_ended = record->state == RECORD_ENDED;

    return json_pack("{so ss so so so so so so so so so}", "id", codec_text(start->id), "state",
                     state_names[record->state], "argv", codec_texts(&start->argv), "host",
                     codec_text(start->host), "cluster", codec_text(start->cluster), "folder",
                     codec_text(record->folder), "started", codec_text(start->time), "ended",
                     codec_text(record->end.time), "seconds",
                     has_ended ? json_integer(record->end.seconds) : json_null(), "status",
                     has_ended ? json_integer(record->end.status) : json_null(), "problem",
                     codec_text(record->end.problem));
}

void detached_print_json(FILE *out, const char *cluster)
{
    struct records records = read_records(cluster);
    json_t *list = must_have(json_array());

    for (int i = 0; i < records.count; i++)
        codec_append(list, describe(&records.items[i]));
    json_dumpf(list, out, JSON_COMPACT);
    json_decref(list);
    free_records(records);
}
