/* Sends one request to several of this user's HNPs on this machine at once, and collects their
 * answers, on an event loop of its own. The caller owns `struct queries`, and releases it with
 * queries_clear(). */
#ifndef MUSTER_CLIENT_QUERY_H
#define MUSTER_CLIENT_QUERY_H

#include "cli/options.h"
#include "transport/protocol/wire.h"
#include "util/alloc.h"

struct asked_hnp {
    struct queries *all;
    char *address;     /* NULL if the caller made the connection */
    struct wire *wire; /* NULL once the HNP has answered or disconnected */
    struct text text;
    char *answer;     /* the text of its answer; NULL unless it sent some, and finished */
    struct strv runs; /* its reply to QUERY_RUNS */
    bool has_refused; /* it is from another release, which does not know the query */
};

struct queries {
    struct event_base *base;
    struct message request;
    struct asked_hnp **items;
    int count, unanswered;
};

/* Builds the request; borrows `query.run`. With QUERY_RUNS, queries_await() returns as soon as one
 * HNP reports that run. */
struct message query_message(struct query query);
struct message query_from_options(const struct options *options,
                                  const char *run); /* borrows both */
void queries_init(struct queries *queries, struct message request);
void queries_add(struct queries *queries, int fd, const char *address); /* takes `fd` */
int queries_add_all(struct queries *queries, struct error *err);        /* every HNP found */
void queries_await(struct queries *queries, bool has_time_limit);       /* the limit is 5 seconds */
int queries_report_unanswered(const struct queries *queries); /* on stderr; returns how many */
void queries_clear(struct queries *queries);

/* Returns a socket to the HNP that has the run `*id`. If `*id` is NULL, there must be exactly one
 * run, and `*id` gets its id, for the caller to free. Fails with errno ENOENT if every HNP has
 * answered and none has the run. */
int query_find_run(char **id, struct error *err);

#endif
