/* PMI-2 on the wire: six characters of length, then "cmd=NAME;key=value;...". A semicolon within a
 * value is doubled. The reply to NAME is NAME-response. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "keeper/pmi/dialect.h"
#include "util/alloc.h"
#include "util/limits.h"

enum {
    HEADER_SIZE = 6,
    LONGEST_REPLY = 999999
};

#define FIELDS(...) ((const char *const[]){__VA_ARGS__, NULL})

static const struct spawn_names spawn_names = {
    .program = "subcmd",
    .size = "maxprocs",
    .argument_count = "argc",
    .argument = "argv",
    .first_argument = 0,
    .info = {"infokeycount", "infokey", "infoval"},
    .preput = {"preputcount", "ppkey", "ppval"},
};

static void write_field(FILE *out, const char *key, const char *value)
{
    if (value == NULL)
        return;
    fprintf(out, "%s=", key);
    for (; *value; value++) {
        if (*value == ';')
            fputc(';', out);
        fputc(*value, out);
    }
    fputc(';', out);
}

/* `fields` is NULL, or FIELDS() of keys and values in turn. NULL values are left out. */
static char *format_reply(struct pmi_engine *engine, bool ok, const char *const fields[])
{
    struct text text;
    FILE *out = text_open(&text);

    fprintf(out, "cmd=%s-response;", engine->command->name);
    write_field(out, "thrid", engine->thread);
    for (; fields && fields[0]; fields += 2)
        write_field(out, fields[0], fields[1]);
    fputs(ok ? "rc=0;" : "errmsg=refused;rc=1;", out);
    return text_close(&text);
}

static enum pmi_step reply(struct pmi_engine *engine, bool ok, const char *const *fields)
{
    char *body = format_reply(engine, ok, fields);

    if (strlen(body) > LONGEST_REPLY) { /* the header has no room for its size */
        free(body);
        body = format_reply(engine, false, NULL);
    }
    evbuffer_add_printf(engine->out, "%-*zu%s", HEADER_SIZE, strlen(body), body);
    free(body);
    return PMI_SERVED;
}

/* A key that is missing is no failure. */
static enum pmi_step reply_found(struct pmi_engine *engine, const char *value)
{
    return reply(engine, true, FIELDS("found", value ? "TRUE" : "FALSE", "value", value));
}

static enum pmi_step check_rank(struct pmi_engine *engine)
{
    const char *rank = env_get(&engine->fields, "pmirank");
    int number;

    if (rank && !parse_int(rank, engine->identity.rank, engine->identity.rank, &number))
        return pmi_refuse(engine, "a rank that is not its own", rank);
    return PMI_REQUESTED;
}

static enum pmi_step check_job(struct pmi_engine *engine)
{
    const char *job = env_get(&engine->fields, "jobid");

    if (job && job[0] && strcmp(job, engine->identity.job) != 0)
        return pmi_refuse(engine, "the name of a job that is not its own", job);
    return PMI_REQUESTED;
}

static enum pmi_step get_name(struct pmi_engine *engine)
{
    return reply(engine, true, FIELDS("jobid", engine->identity.job));
}

static enum pmi_step get_job_attribute(struct pmi_engine *engine)
{
    char number[16];

    if (strcmp(engine->request->key, PMI_MAPPING_KEY) == 0)
        return PMI_REQUESTED;
    snprintf(number, sizeof number, "%d", engine->identity.universe);
    bool known = strcmp(engine->request->key, "universeSize") == 0 && engine->identity.universe > 0;
    return reply_found(engine, known ? number : NULL);
}

static enum pmi_step get_host_attribute(struct pmi_engine *engine)
{
    const char *wait = env_get(&engine->fields, "wait");

    engine->request->wait = wait && strcasecmp(wait, "TRUE") == 0;
    return PMI_REQUESTED;
}

/* Jobs cannot read each other's keys. MPI libraries connect by port name instead. */
static enum pmi_step decline(struct pmi_engine *engine)
{
    return reply(engine, false, NULL);
}

/* Each program's fields run from its subcmd to the next. */
static enum pmi_step spawn(struct pmi_engine *engine)
{
    char *const *fields = engine->fields.items;
    int count = engine->fields.count, total;
    bool whole = parse_int(engine->request->key, 1, INT_MAX, &total) &&
                 pmi_spawn_add_preput(engine, &spawn_names, fields, count);

    for (int end = 0, start = -1; whole && end <= count; end++) {
        if (end < count && !starts_with(fields[end], "subcmd="))
            continue;
        if (start >= 0)
            whole = pmi_spawn_add_program(engine, &spawn_names, fields + start, end - start);
        start = end;
    }
    if (!whole || engine->spawn.program_count != total)
        return pmi_refuse(engine, "a malformed command", "spawn");
    engine->request->spawn = engine->spawn;
    return PMI_REQUESTED;
}

static const struct pmi_command commands[] = {
    {"kvs-get", NULL, check_job, PMI_GET, "key", NULL},
    {"kvs-put", NULL, NULL, PMI_PUT, "key", "value"},
    {"kvs-fence", .call = PMI_BARRIER},
    {"fullinit", NULL, check_rank, .call = PMI_CONNECT},
    {"job-getid", .parse = get_name},
    {"job-connect", .parse = decline},
    {"job-disconnect", .parse = decline},
    {"info-getjobattr", NULL, get_job_attribute, PMI_GET, "key", NULL},
    {"info-getnodeattr", NULL, get_host_attribute, PMI_GET_HOST, "key", NULL},
    {"info-putnodeattr", NULL, NULL, PMI_PUT_HOST, "key", "value"},
    {"name-publish", NULL, NULL, PMI_PUBLISH, "name", "port"},
    {"name-lookup", NULL, NULL, PMI_LOOKUP, "name", NULL},
    {"name-unpublish", NULL, NULL, PMI_UNPUBLISH, "name", NULL},
    {"spawn", NULL, spawn, PMI_SPAWN, "ncmds", NULL},
    {"finalize", .call = PMI_FINALIZE},
    {"abort", .call = PMI_ABORT},
};

/* Undoubles the semicolons in place. */
static bool split_fields(struct strv *fields, char *body)
{
    char *from = body, *to = body;

    for (char *field = body; *from; field = to) {
        while (*from && (*from != ';' || *++from == ';'))
            *to++ = *from++;
        if (memchr(field, '=', (size_t)(to - field)) == NULL)
            return false;
        strv_take(fields, xstrndup(field, (size_t)(to - field)));
    }
    return true;
}

static enum pmi_step read_message(struct pmi_engine *engine, struct evbuffer *in)
{
    char header[HEADER_SIZE + 1] = "", *end;

    if (evbuffer_copyout(in, header, HEADER_SIZE) < HEADER_SIZE)
        return PMI_WAITING;
    long size = strtol(header, &end, 10);
    if (size <= 0 || end + strspn(end, " ") != header + HEADER_SIZE)
        return pmi_refuse(engine, "garbage", header);
    if (size > LIMIT_PMI_LINE)
        return pmi_refuse(engine, "a message of more than 64 KiB", header);
    if (evbuffer_get_length(in) < HEADER_SIZE + (size_t)size)
        return PMI_WAITING;

    CLEANUP_FREE char *body = xcalloc((size_t)size + 1, 1);
    evbuffer_drain(in, HEADER_SIZE);
    evbuffer_remove(in, body, (size_t)size);
    bool sound = strlen(body) == (size_t)size && starts_with(body, "cmd=") &&
                 split_fields(&engine->fields, body);
    enum pmi_step step = sound ? PMI_REQUESTED : pmi_refuse(engine, "garbage", body);
    return step;
}

static void reply_identity(struct pmi_engine *engine)
{
    char rank[16], size[16], program[16];

    snprintf(rank, sizeof rank, "%d", engine->identity.rank);
    snprintf(size, sizeof size, "%d", engine->identity.size);
    snprintf(program, sizeof program, "%d", engine->identity.program);
    /* Of the spawner, clients ask only whether the field is there. */
    reply(engine, true,
          FIELDS("pmi-version", "2", "pmi-subversion", "0", "rank", rank, "size", size, "appnum",
                 program, "spawner-jobid", engine->identity.spawned ? "parent" : NULL, "debugged",
                 "FALSE", "pmiverbose", "FALSE"));
}

static void reply_spawned(struct pmi_engine *engine, const struct pmi_answer *answer)
{
    CLEANUP_FREE char *codes = pmi_spawn_error_codes(engine, &answer->counts);

    reply(engine, true,
          FIELDS("jobid", answer->value, "errcodes",
                 codes && strlen(codes) < LONGEST_REPLY / 2 ? codes : NULL));
}

static void write_answer(struct pmi_engine *engine, const struct pmi_answer *answer)
{
    enum pmi_call call = engine->command->call;

    if (call == PMI_GET || call == PMI_GET_HOST)
        reply_found(engine, answer->ok ? answer->value : NULL);
    else if (call == PMI_CONNECT)
        reply_identity(engine);
    else if (call == PMI_SPAWN && answer->ok)
        reply_spawned(engine, answer);
    else if (call == PMI_LOOKUP && answer->ok) /* MPICH's client reads one, and Slurm's the other */
        reply(engine, true, FIELDS("port", answer->value, "value", answer->value));
    else
        reply(engine, answer->ok, NULL);
}

const struct pmi_dialect pmi_version_2 = {commands, COUNT_OF(commands), HEADER_SIZE, read_message,
                                          write_answer};
