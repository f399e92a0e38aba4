/* What the parsers of PMI-1 and PMI-2 share with engine.c. */
#ifndef MUSTER_KEEPER_PMI_DIALECT_H
#define MUSTER_KEEPER_PMI_DIALECT_H

#include "keeper/pmi/engine.h"

/* Either completes engine->request from engine->fields and returns PMI_REQUESTED, or writes the
 * reply itself and returns PMI_SERVED, or refuses the command. */
typedef enum pmi_step pmi_handler(struct pmi_engine *engine);

struct pmi_command {
    const char *name;
    const char *reply;  /* version 1 only: version 2 derives it from the name */
    pmi_handler *parse; /* optional */
    enum pmi_call call;
    /* The names of the fields that must give the request's key and value; each may be NULL. */
    const char *key, *value;
};

struct pmi_dialect {
    const struct pmi_command *commands;
    int command_count;
    size_t header_size; /* the bytes before "cmd=" */

    /* Takes a line or message from `in`. PMI_REQUESTED means that the fields hold a command. */
    enum pmi_step (*read)(struct pmi_engine *engine, struct evbuffer *in);
    void (*answer)(struct pmi_engine *engine, const struct pmi_answer *answer);
};

struct pmi_engine {
    const struct pmi_dialect *dialect;
    struct pmi_identity identity;
    struct evbuffer *out;

    struct pmi_request *request; /* this and `err` are borrowed during pmi_engine_next() */
    struct error *err;
    struct strv fields;                /* of the current command, as key=value */
    const struct pmi_command *command; /* being answered */
    bool awaits_answer;
    char *thread; /* version 2: the id to echo */

    bool in_block;      /* version 1: between mcmd=spawn and endcmd */
    size_t block_bytes; /* of the spawn so far */
    struct spawn_message spawn;
    struct strv spawn_text; /* owns the keys and values of the spawn's entries */
};

extern const struct pmi_dialect pmi_version_1, pmi_version_2;

/* Sets the error to say that the rank sent `what`, quoting the start of `text`. Returns
 * PMI_GARBAGE. */
enum pmi_step pmi_refuse(struct pmi_engine *engine, const char *what, const char *text);

/* The names of a spawn's fields in one PMI version. The field for an item of a list is the name
 * given here followed by the item's number. */
struct spawn_names {
    const char *program, *size;
    const char *argument_count, *argument;
    int first_argument;
    const char *info[3], *preput[3]; /* count, key, value */
};

/* Each adds to engine->spawn from the `count` fields, and returns false if a needed one is
 * missing. */
bool pmi_spawn_add_program(struct pmi_engine *engine, const struct spawn_names *names,
                           char *const *fields, int count);
bool pmi_spawn_add_preput(struct pmi_engine *engine, const struct spawn_names *names,
                          char *const *fields, int count);

/* A spawn's comma-separated error codes, one for each rank asked for; or NULL if all ranks started.
 * `counts` says how many of each program did. The caller frees the result. */
char *pmi_spawn_error_codes(const struct pmi_engine *engine, const struct ints *counts);
void pmi_spawn_clear(struct pmi_engine *engine);

#endif
