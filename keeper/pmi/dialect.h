/* What the parsers of PMI-1 and PMI-2 share with engine.c. */
#ifndef MUSTER_KEEPER_PMI_DIALECT_H
#define MUSTER_KEEPER_PMI_DIALECT_H

#include "keeper/pmi/engine.h"

/* Fills in a request from the engine's fields, or replies at once. */
typedef enum pmi_step pmi_handler(struct pmi_engine *engine);

struct pmi_command {
    const char *name;
    const char *reply;  /* version 1 only: version 2 derives it from the name */
    pmi_handler *parse; /* optional */
    enum pmi_call call;
    const char *key, *value; /* optional: the fields that it needs for these */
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

    struct pmi_request *request; /* these two are the caller's, during pmi_engine_next() */
    struct error *err;
    struct strv fields;                /* of the command in hand, as key=value */
    const struct pmi_command *command; /* being answered */
    bool awaits_answer;
    char *thread; /* version 2: the id to echo */

    bool in_block;      /* version 1: between mcmd=spawn and endcmd */
    size_t block_bytes; /* of the spawn so far */
    struct spawn_message spawn;
    struct strv spawn_text; /* owns the keys and values of the spawn's entries */
};

extern const struct pmi_dialect pmi_version_1, pmi_version_2;

/* Says that the rank sent `what`, quoting the start of `text`. Returns PMI_GARBAGE. */
enum pmi_step pmi_refuse(struct pmi_engine *engine, const char *what, const char *text);

/* How a version names the fields of a spawn. Each list's items carry a number after the stem. */
struct spawn_names {
    const char *program, *size;
    const char *argument_count, *argument;
    int first_argument;
    const char *info[3], *preput[3]; /* count, key, value */
};

/* Each reads `count` fields into the engine's spawn, and returns whether they were all there. */
bool pmi_spawn_add_program(struct pmi_engine *engine, const struct spawn_names *names,
                           char *const *fields, int count);
bool pmi_spawn_add_preput(struct pmi_engine *engine, const struct spawn_names *names,
                          char *const *fields, int count);

/* One code for each rank asked for, or NULL if they all started. The caller frees it. */
char *pmi_spawn_error_codes(const struct pmi_engine *engine, const struct ints *counts);
void pmi_spawn_clear(struct pmi_engine *engine);

#endif
