/* PMI-1 on the wire: a line of key=value words for each request and each reply. A spawn alone takes
 * a block of lines for each program. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "keeper/pmi/dialect.h"
#include "util/alloc.h"
#include "util/limits.h"

static const struct spawn_names spawn_names = {
    .program = "execname",
    .size = "nprocs",
    .argument_count = "argcnt",
    .argument = "arg",
    .first_argument = 1,
    .info = {"info_num", "info_key_", "info_val_"},
    .preput = {"preput_num", "preput_key_", "preput_val_"},
};

/* Every reply has an rc: MPICH 4 reads one whether it is there or not. */
static __attribute__((format(printf, 2, 3))) enum pmi_step reply(struct pmi_engine *engine,
                                                                 const char *format, ...)
{
    va_list arguments;

    evbuffer_add_printf(engine->out, "cmd=%s ", engine->command->reply);
    va_start(arguments, format);
    evbuffer_add_vprintf(engine->out, format, arguments);
    va_end(arguments);
    evbuffer_add(engine->out, "\n", 1);
    return PMI_SERVED;
}

static enum pmi_step init(struct pmi_engine *engine)
{
    if (strcmp(engine->request->key, "1") == 0)
        return PMI_REQUESTED;
    if (strcmp(engine->request->key, "2") != 0)
        return reply(engine, "pmi_version=1 pmi_subversion=1 rc=1");
    engine->dialect = &pmi_version_2;
    return reply(engine, "pmi_version=2 pmi_subversion=0 rc=0");
}

static enum pmi_step get_maxes(struct pmi_engine *engine)
{
    return reply(engine, "rc=0 kvsname_max=%d keylen_max=%d vallen_max=%d", PMI_NAME_MAX,
                 PMI_KEY_MAX, PMI_VALUE_MAX);
}

static enum pmi_step get_appnum(struct pmi_engine *engine)
{
    return reply(engine, "rc=0 appnum=%d", engine->identity.program);
}

static enum pmi_step get_name(struct pmi_engine *engine)
{
    return reply(engine, "rc=0 kvsname=%s", engine->identity.job);
}

static enum pmi_step get_universe(struct pmi_engine *engine)
{
    return reply(engine, "rc=0 size=%d",
                 engine->identity.universe ? engine->identity.universe : -1);
}

static enum pmi_step check_job(struct pmi_engine *engine)
{
    const char *job = env_get(&engine->fields, "kvsname");

    if (job == NULL || strcmp(job, engine->identity.job) != 0)
        return pmi_refuse(engine, "the name of a job that is not its own", job ? job : "");
    return PMI_REQUESTED;
}

static enum pmi_step spawn(struct pmi_engine *engine)
{
    const struct strv *fields = &engine->fields;
    int total, number;

    if (!parse_int(engine->request->key, 1, INT_MAX, &total) ||
        !parse_int(engine->request->value, 1, total, &number) ||
        number != engine->spawn.program_count + 1 ||
        !pmi_spawn_add_program(engine, &spawn_names, fields->items, fields->count) ||
        (number == 1 && !pmi_spawn_add_preput(engine, &spawn_names, fields->items, fields->count)))
        return pmi_refuse(engine, "a malformed command", "spawn");
    engine->request->spawn = engine->spawn;
    return number == total ? PMI_REQUESTED : PMI_SERVED;
}

static const struct pmi_command commands[] = {
    {"get", "get_result", check_job, PMI_GET, "key", NULL},
    {"put", "put_result", check_job, PMI_PUT, "key", "value"},
    {"barrier_in", "barrier_out", .call = PMI_BARRIER},
    {"init", "response_to_init", init, PMI_CONNECT, "pmi_version", NULL},
    {"get_maxes", "maxes", .parse = get_maxes},
    {"get_appnum", "appnum", .parse = get_appnum},
    {"get_my_kvsname", "my_kvsname", .parse = get_name},
    {"get_universe_size", "universe_size", .parse = get_universe},
    {"publish_name", "publish_result", NULL, PMI_PUBLISH, "service", "port"},
    {"lookup_name", "lookup_result", NULL, PMI_LOOKUP, "service", NULL},
    {"unpublish_name", "unpublish_result", NULL, PMI_UNPUBLISH, "service", NULL},
    {"spawn", "spawn_result", spawn, PMI_SPAWN, "totspawns", "spawnssofar"},
    {"finalize", "finalize_ack", .call = PMI_FINALIZE},
    {"abort", .call = PMI_ABORT},
};

/* Nothing is escaped, so the fields that may hold spaces run on as far as they can. */
static size_t field_size(const char *field, const char *line)
{
    size_t size = strlen(field);

    if (starts_with(field, "service=") && starts_with(line, "cmd=publish_name "))
        for (const char *port = field; (port = strstr(port + 1, " port="));)
            size = (size_t)(port - field);
    else if (!starts_with(field, "service=") && !starts_with(field, "value=") &&
             !starts_with(field, "message="))
        size = strcspn(field, " ");
    while (field[size - 1] == ' ')
        size--;
    return size;
}

static enum pmi_step split_line(struct pmi_engine *engine, const char *line)
{
    if (!starts_with(line, "cmd="))
        return pmi_refuse(engine, "garbage", line);
    for (const char *at = line; *at; at += strspn(at, " ")) {
        size_t size = field_size(at, line);

        if (memchr(at, '=', size) == NULL)
            return pmi_refuse(engine, "garbage", line);
        strv_take(&engine->fields, xstrndup(at, size));
        at += size;
    }
    return PMI_REQUESTED;
}

static bool has_name(const char *field, const char *const *stems, int count)
{
    for (int i = 0; i < count; i++) {
        const char *rest = starts_with(field, stems[i]) ? field + strlen(stems[i]) : "";

        if (rest[strspn(rest, "0123456789")] == '=')
            return true;
    }
    return false;
}

/* A newline in an argument or an info value is sent as it is. So a line that follows one of those,
 * and is none of a spawn's fields, is more of that value. */
static bool continues_value(const struct strv *fields, const char *line)
{
    static const char *const stems[] = {
        "arg",   "info_val_",  "info_key_",   "info_num",    "argcnt",    "nprocs",     "execname",
        "thrid", "preput_num", "preput_key_", "preput_val_", "totspawns", "spawnssofar"};
    const char *last = fields->items[fields->count - 1];

    return has_name(last, stems, 2) && strlen(last) < LIMIT_PMI_LINE &&
           !has_name(line, stems, COUNT_OF(stems));
}

static enum pmi_step take_line(struct pmi_engine *engine, const char *line)
{
    if (!engine->in_block && strcmp(line, "mcmd=spawn") != 0) {
        if (engine->spawn.program_count > 0 && !engine->awaits_answer)
            return pmi_refuse(engine, "a command in the middle of a spawn", line);
        return split_line(engine, line);
    }
    engine->block_bytes += strlen(line) + 1;
    if (engine->block_bytes > PMI_SPAWN_BYTES)
        return pmi_refuse(engine, "a spawn of more than 4 MiB", line);
    if (strcmp(line, "endcmd") == 0) {
        engine->in_block = false;
        return PMI_REQUESTED;
    }
    if (engine->in_block && continues_value(&engine->fields, line)) {
        char **last = &engine->fields.items[engine->fields.count - 1], *start = *last;

        *last = xasprintf("%s\n%s", start, line);
        free(start);
        return PMI_SERVED;
    }
    if (strchr(line, '=') == NULL)
        return pmi_refuse(engine, "a line of a spawn that is not key=value", line);
    strv_add(&engine->fields, engine->in_block ? line : "cmd=spawn");
    engine->in_block = true;
    return PMI_SERVED;
}

static enum pmi_step read_line(struct pmi_engine *engine, struct evbuffer *in)
{
    ssize_t end = evbuffer_search_eol(in, NULL, NULL, EVBUFFER_EOL_LF).pos;
    size_t size = end < 0 ? evbuffer_get_length(in) : (size_t)end;

    if (size > LIMIT_PMI_LINE) {
        char start[32] = "";

        evbuffer_copyout(in, start, sizeof start - 1);
        return pmi_refuse(engine, "a line of more than 64 KiB", start);
    }
    if (end < 0)
        return PMI_WAITING;
    CLEANUP_FREE char *line = must_have(evbuffer_readln(in, NULL, EVBUFFER_EOL_LF));
    enum pmi_step step =
        strlen(line) == size ? take_line(engine, line) : pmi_refuse(engine, "garbage", line);
    return step;
}

static void write_answer(struct pmi_engine *engine, const struct pmi_answer *answer)
{
    enum pmi_call call = engine->command->call;
    bool has_value = call == PMI_GET || call == PMI_LOOKUP;
    CLEANUP_FREE char *codes =
        call == PMI_SPAWN ? pmi_spawn_error_codes(engine, &answer->counts) : NULL;

    if (!answer->ok || (has_value && strchr(answer->value, '\n')))
        reply(engine, "rc=1 msg=%s", has_value ? "not_found" : "refused");
    else if (has_value)
        reply(engine, "rc=0 %s=%s", call == PMI_GET ? "value" : "port", answer->value);
    else if (call == PMI_CONNECT)
        reply(engine, "pmi_version=1 pmi_subversion=1 rc=0");
    else
        reply(engine, "rc=0%s%s", codes ? " errcodes=" : "", codes ? codes : "");
}

const struct pmi_dialect pmi_version_1 = {commands, COUNT_OF(commands), 0, read_line, write_answer};
