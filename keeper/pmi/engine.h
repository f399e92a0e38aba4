/* The PMI wire protocol for one rank: version 1, or version 2 if the rank asks for it. There is no
 * I/O: bytes come from one buffer and replies go to another. The engine itself answers queries
 * about the rank's identity. It returns all other commands to its caller, one at a time, as
 * requests that are the same in both versions; the caller replies with pmi_engine_answer(). */
#ifndef MUSTER_KEEPER_PMI_ENGINE_H
#define MUSTER_KEEPER_PMI_ENGINE_H

#include <event2/buffer.h>

#include "transport/protocol/message.h"

enum {
    PMI_NAME_MAX = 256,
    PMI_KEY_MAX = 64,
    PMI_VALUE_MAX = 1024,
    PMI_SPAWN_BYTES = 4 << 20 /* in all the lines of one spawn */
};

#define PMI_MAPPING_KEY "PMI_process_mapping"

struct pmi_identity {
    const char *job; /* borrowed */
    int rank, size, program;
    int universe; /* 0 if unknown */
    bool spawned;
};

enum pmi_call {
    PMI_CONNECT,
    PMI_PUT,      /* key, value */
    PMI_GET,      /* key */
    PMI_PUT_HOST, /* key, value: for this host's ranks alone */
    PMI_GET_HOST, /* key, wait */
    PMI_BARRIER,
    PMI_PUBLISH,   /* key, value */
    PMI_LOOKUP,    /* key */
    PMI_UNPUBLISH, /* key */
    PMI_SPAWN,     /* spawn, with its programs and preput only */
    PMI_FINALIZE,
    PMI_ABORT, /* code, optional value; gets no answer, and may come while one is awaited */
};

/* Its pointers last until the next call of pmi_engine_next(). */
struct pmi_request {
    enum pmi_call call;
    const char *key, *value;
    bool wait;
    int code;
    struct spawn_message spawn;
};

struct pmi_answer {
    bool ok;
    const char *value;  /* what was asked for, or the name of the job spawned */
    struct ints counts; /* of a spawn: how many ranks of each program started */
};

enum pmi_step {
    PMI_WAITING,   /* for more bytes, or for an answer */
    PMI_SERVED,    /* some bytes are dealt with; call again */
    PMI_REQUESTED, /* the request is filled in */
    PMI_GARBAGE,   /* the error says what the rank sent; the conversation is over */
};

/* Borrows `out`. */
struct pmi_engine *pmi_engine_create(const struct pmi_identity *identity, struct evbuffer *out);
void pmi_engine_free(struct pmi_engine *engine);

enum pmi_step pmi_engine_next(struct pmi_engine *engine, struct evbuffer *in,
                              struct pmi_request *request, struct error *err);
void pmi_engine_answer(struct pmi_engine *engine, const struct pmi_answer *answer);

#endif
