/* Reads the fields of a spawn, which the two PMI versions only name differently. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "keeper/pmi/dialect.h"
#include "util/alloc.h"
#include "util/limits.h"
#include "util/table.h"

/* Fields come in any order, and a command line may have thousands. */
static struct table index_fields(char *const *fields, int count)
{
    struct table table = {0};

    for (int i = 0; i < count; i++) {
        size_t size = strcspn(fields[i], "=");
        CLEANUP_FREE char *key = xstrndup(fields[i], size);

        table_put(&table, key, fields[i] + size + 1);
    }
    return table;
}

static const char *get_item(const struct table *fields, const char *stem, int number)
{
    char key[32];

    snprintf(key, sizeof key, "%s%d", stem, number);
    return table_get(fields, key);
}

/* A list whose count is not given is empty. */
static bool get_count(const struct table *fields, const char *key, int *count)
{
    const char *text = table_get(fields, key);

    return parse_int(text ? text : "0", 0, INT_MAX, count);
}

static const char *keep(struct pmi_engine *engine, const char *text)
{
    strv_add(&engine->spawn_text, text);
    return engine->spawn_text.items[engine->spawn_text.count - 1];
}

static bool add_entries(struct pmi_engine *engine, const struct table *fields,
                        const char *const names[3], struct entry **entries, int *entry_count)
{
    int count;

    if (!get_count(fields, names[0], &count))
        return false;
    for (int i = 0; i < count; i++) {
        const char *key = get_item(fields, names[1], i), *value = get_item(fields, names[2], i);

        if (key == NULL || value == NULL)
            return false;
        struct entry entry = {.key = keep(engine, key), .value = keep(engine, value)};
        *APPEND(*entries, *entry_count) = entry;
    }
    return true;
}

static bool add_arguments(struct spawn_program *program, const struct table *fields,
                          const struct spawn_names *names)
{
    const char *file = table_get(fields, names->program);
    int count;

    if (file == NULL || !get_count(fields, names->argument_count, &count))
        return false;
    strv_add(&program->argv, file);
    for (int i = 0; i < count; i++) {
        const char *argument = get_item(fields, names->argument, names->first_argument + i);

        if (argument == NULL)
            return false;
        strv_add(&program->argv, argument);
    }
    return true;
}

bool pmi_spawn_add_program(struct pmi_engine *engine, const struct spawn_names *names,
                           char *const *fields, int count)
{
    struct table table = index_fields(fields, count);
    struct spawn_program *program = APPEND(engine->spawn.programs, engine->spawn.program_count);
    bool whole = get_count(&table, names->size, &program->size) &&
                 add_arguments(program, &table, names) &&
                 add_entries(engine, &table, names->info, &program->info, &program->info_count);

    table_clear(&table, NULL);
    return whole;
}

bool pmi_spawn_add_preput(struct pmi_engine *engine, const struct spawn_names *names,
                          char *const *fields, int count)
{
    struct table table = index_fields(fields, count);
    bool whole = add_entries(engine, &table, names->preput, &engine->spawn.preput,
                             &engine->spawn.preput_count);

    table_clear(&table, NULL);
    return whole;
}

char *pmi_spawn_error_codes(const struct pmi_engine *engine, const struct ints *counts)
{
    const struct spawn_message *spawn = &engine->spawn;
    long asked = 0, started = 0;
    struct text text;

    for (int i = 0; i < spawn->program_count && i < counts->count; i++) {
        asked += spawn->programs[i].size;
        started += counts->items[i];
    }
    if (started == asked || asked > LIMIT_RANKS)
        return NULL;
    FILE *out = text_open(&text);
    const char *separator = "";
    for (int i = 0; i < spawn->program_count && i < counts->count; i++)
        for (int rank = 0; rank < spawn->programs[i].size; rank++, separator = ",")
            fprintf(out, "%s%d", separator, rank >= counts->items[i]);
    return text_close(&text);
}

void pmi_spawn_clear(struct pmi_engine *engine)
{
    for (int i = 0; i < engine->spawn.program_count; i++) {
        strv_clear(&engine->spawn.programs[i].argv);
        free(engine->spawn.programs[i].info);
    }
    free(engine->spawn.programs);
    free(engine->spawn.preput);
    strv_clear(&engine->spawn_text);
    engine->spawn = (struct spawn_message){0};
    engine->block_bytes = 0;
}
