/* Puts one question to this user's HNPs on this machine, all at once, and keeps their answers. */
#ifndef MUSTER_CLIENT_QUERY_H
#define MUSTER_CLIENT_QUERY_H

#include "transport/protocol/wire.h"
#include "util/alloc.h"

struct asked_hnp {
    struct queries *all;
    char *address;     /* NULL if the caller made the connection */
    struct wire *wire; /* NULL once the HNP has finished, or ended */
    struct text text;
    char *answer;     /* what it has printed; NULL unless that is whole */
    struct strv runs; /* its reply to QUERY_RUNS */
    bool has_refused; /* it is of a release that does not know the query */
};

struct queries {
    struct event_base *base;
    struct message request;
    struct asked_hnp **items;
    int count, unanswered;
};

/* Borrows `query.run`. With QUERY_RUNS, no more answers are awaited once one has that run. */
struct message query_message(struct query query);
void queries_init(struct queries *queries, struct message request);
void queries_add(struct queries *queries, int fd, const char *address); /* takes `fd` */
int queries_add_all(struct queries *queries, struct error *err);
void queries_await(struct queries *queries, bool is_patient); /* else for a few seconds */
void queries_name_the_silent(const struct queries *queries);  /* on stderr */
void queries_clear(struct queries *queries);

/* Returns a socket to the HNP that has the run. With `*id` NULL there must be just one run, whose
 * id the caller then frees. Fails with errno ENOENT if every HNP has answered, and none has it. */
int query_find_run(char **id, struct error *err);

#endif
