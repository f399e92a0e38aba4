/* The input is a detached run's start.json, and after its first line the end.json. */
#include <ctype.h>
#include <jansson.h>
#include <limits.h>
#include <stdint.h>
#include <string.h>

#include "client/detached.h"
#include "client/record.h"
#include "tests/fuzz/scratch.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define ID "5eed0001"

static bool is_utf8(const char *text)
{
    json_t *json = json_string(text);

    json_decref(json);
    return json != NULL;
}

/* A run takes one row and its problem another, and neither can steer or garble a terminal. */
static void check_table(const struct record *record)
{
    struct text text;
    int lines = 0;

    detached_print(text_open(&text), NULL, false);
    for (const char *at = text_close(&text); *at; at++) {
        if (*at != '\n' && iscntrl((unsigned char)*at))
            abort();
        lines += *at == '\n';
    }
    if (lines != (record ? 4 + (record->end.problem != NULL) : 0))
        abort();
    char *command = record ? strv_join(&record->start.argv, " ") : NULL;

    if (command && is_utf8(command) && !record->end.problem && !is_utf8(text.bytes))
        abort();
    free(command);
    free(text.bytes);
}

static void check_run(const json_t *run, const struct record *record)
{
    const char *state = json_string_value(json_object_get(run, "state"));
    const json_t *status = json_object_get(run, "status");
    bool has_ended = record->state == RECORD_ENDED;

    if (!state || strcmp(state, has_ended ? "ended" : "lost") != 0 ||
        json_array_size(json_object_get(run, "argv")) != (size_t)record->start.argv.count ||
        json_is_null(json_object_get(run, "ended")) == has_ended)
        abort();
    if (has_ended ? json_integer_value(status) != record->end.status : !json_is_null(status))
        abort();
}

/* `record` is NULL if none is to be listed. */
static void check_json(const struct record *record, const char *cluster)
{
    struct text text;

    detached_print_json(text_open(&text), cluster);
    json_t *list = json_loads(text_close(&text), 0, NULL);

    if (!json_is_array(list) || json_array_size(list) != (record != NULL))
        abort();
    if (record)
        check_run(json_array_get(list, 0), record);
    json_decref(list);
    free(text.bytes);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *start = (const char *)data, *line_end = memchr(start, '\n', size);
    size_t first = line_end ? (size_t)(line_end - start) + 1 : size;
    static char variable[PATH_MAX]; /* setenv() would keep every value */
    char *state = scratch_make();
    struct record record;
    struct error err;

    snprintf(variable, sizeof variable, "XDG_STATE_HOME=%s", state);
    putenv(variable);
    scratch_write(state, "muster/runs/" ID "/start.json", (struct bytes){start, first});
    if (line_end)
        scratch_write(state, "muster/runs/" ID "/end.json",
                      (struct bytes){start + first, size - first});
    const struct record *good = record_open(&record, ID, &err) == 0 ? &record : NULL;
    const char *cluster = good ? good->start.cluster : NULL;

    check_table(good);
    check_json(good, NULL);
    check_json(cluster && strcmp(cluster, "lab") == 0 ? good : NULL, "lab");
    record_close(&record);
    scratch_remove(state);
    return 0;
}
