#include "keeper/pmi/engine.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "keeper/pmi/dialect.h"
#include "util/alloc.h"
#include "util/status.h"

enum {
    QUOTED_BYTES = 60
};

struct pmi_engine *pmi_engine_create(const struct pmi_identity *identity, struct evbuffer *out)
{
    struct pmi_engine *engine = xmalloc(sizeof *engine);

    *engine = (struct pmi_engine){.dialect = &pmi_version_1, .identity = *identity, .out = out};
    return engine;
}

void pmi_engine_free(struct pmi_engine *engine)
{
    pmi_spawn_clear(engine);
    strv_clear(&engine->fields);
    free(engine->thread);
    free(engine);
}

enum pmi_step pmi_refuse(struct pmi_engine *engine, const char *what, const char *text)
{
    char quoted[QUOTED_BYTES + 1];

    snprintf(quoted, sizeof quoted, "%s", text);
    scrub_controls(quoted, '?', "");
    error_set(engine->err, "sent %s on its PMI socket, and was cut off: \"%s\"", what, quoted);
    return PMI_GARBAGE;
}

static bool abort_is_next(const struct pmi_engine *engine, struct evbuffer *in)
{
    char start[32] = "";

    evbuffer_copyout(in, start, sizeof start - 1);
    return starts_with(start + engine->dialect->header_size, "cmd=abort");
}

static const struct pmi_command *find_command(const struct pmi_dialect *dialect, const char *name)
{
    for (int i = 0; i < dialect->command_count; i++)
        if (strcmp(dialect->commands[i].name, name) == 0)
            return &dialect->commands[i];
    return NULL;
}

static enum pmi_step read_abort(struct pmi_engine *engine)
{
    bool is_first = engine->dialect == &pmi_version_1;
    const char *code = env_get(&engine->fields, "exitcode");
    const char *text = env_get(&engine->fields, is_first ? "message" : "msg");

    if (code == NULL || !parse_int(code, INT_MIN, INT_MAX, &engine->request->code))
        engine->request->code = STATUS_FAILED;
    if (text && !(is_first && strcmp(text, "abort") == 0)) /* MPICH 5's filler */
        engine->request->value = text;
    return PMI_REQUESTED;
}

static enum pmi_step interpret(struct pmi_engine *engine, const struct pmi_command *command)
{
    struct pmi_request *request = engine->request;

    *request = (struct pmi_request){.call = command->call};
    if ((command->key && !(request->key = env_get(&engine->fields, command->key))) ||
        (command->value && !(request->value = env_get(&engine->fields, command->value))))
        return pmi_refuse(engine, "a command that lacks a field", command->name);
    if (command->call == PMI_ABORT)
        return read_abort(engine);

    engine->command = command;
    free(engine->thread);
    engine->thread = xstrdup(env_get(&engine->fields, "thrid"));
    enum pmi_step step = command->parse ? command->parse(engine) : PMI_REQUESTED;
    engine->awaits_answer = step == PMI_REQUESTED;
    return step;
}

enum pmi_step pmi_engine_next(struct pmi_engine *engine, struct evbuffer *in,
                              struct pmi_request *request, struct error *err)
{
    engine->request = request;
    engine->err = err;
    if (engine->awaits_answer && !abort_is_next(engine, in))
        return PMI_WAITING;
    if (!engine->in_block)
        strv_clear(&engine->fields);
    enum pmi_step step = engine->dialect->read(engine, in);
    if (step != PMI_REQUESTED)
        return step;

    const char *name = env_get(&engine->fields, "cmd");
    const struct pmi_command *command = find_command(engine->dialect, name);
    if (command == NULL)
        return pmi_refuse(engine, "an unknown command", name);
    return interpret(engine, command);
}

void pmi_engine_answer(struct pmi_engine *engine, const struct pmi_answer *answer)
{
    engine->dialect->answer(engine, answer);
    engine->awaits_answer = false;
    if (engine->command->call == PMI_SPAWN)
        pmi_spawn_clear(engine);
}
