/* Puts one question to this user's HNPs on this machine, all at once, and keeps what they print. */
#ifndef MUSTER_CLIENT_QUERY_H
#define MUSTER_CLIENT_QUERY_H

#include "transport/protocol/wire.h"
#include "util/alloc.h"

struct query {
    struct queries *all;
    char *address;     /* NULL if the caller made the connection */
    struct wire *wire; /* NULL once the HNP has finished, or ended */
    struct text text;
    char *answer; /* NULL unless it is whole */
};

struct queries {
    struct event_base *base;
    struct strv argv;   /* the question, borrowed */
    const char *enough; /* optional: no answer is awaited after one with this text */
    struct query **items;
    int count, unanswered;
};

void queries_init(struct queries *queries, struct strv argv);
void queries_add(struct queries *queries, int fd, const char *address); /* takes `fd` */
int queries_add_all(struct queries *queries, struct error *err);
void queries_await(struct queries *queries, bool is_patient); /* else for a few seconds */
void queries_name_the_silent(const struct queries *queries);  /* on stderr */
void queries_clear(struct queries *queries);

/* Returns a socket to the HNP that has the run. With `*id` NULL there must be just one run, whose
 * id the caller then frees. Fails with errno ENOENT if every HNP has answered, and none has it. */
int query_find_run(char **id, struct error *err);

#endif
