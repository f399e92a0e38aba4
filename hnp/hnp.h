/* The HNP (head node process), which alone decides where every rank runs. This is its core, with no
 * I/O and no clock: events come in through these functions and request.h's, and effects leave
 * through `struct hnp_io`.
 *
 * An event only records what happened and answers what it can at once. hnp_advance() then moves
 * every request on as far as it can, so an event never frees a request or a job. */
#ifndef MUSTER_HNP_HNP_H
#define MUSTER_HNP_HNP_H

#include "hnp/commands/rank_command.h"
#include "hnp/debug/stack_dump.h"
#include "hnp/exchange/exchange.h"

struct hnp {
    struct context context;
    struct registry registry;
    struct requests requests;
    struct table jobs; /* the mapped ones, by name */
    struct exchange exchange;
    struct stack_dumps stack_dumps;
    struct rank_commands rank_commands;
    bool starting, stopping; /* a standing cluster */
};

struct hnp *hnp_create(const struct hnp_io *io, const struct hnp_settings *settings);

/* Closes all links. Only --stop requests may be left, and they are answered now. */
void hnp_free(struct hnp *hnp);

struct request *hnp_submit(struct hnp *hnp, const struct submission *submission);

void hnp_take_frame(struct request *request, const struct frame *frame); /* from its client */

/* Ends every request, as --stop does. */
void hnp_stop(struct hnp *hnp);

/* Returns the time by which it must be called again; INFINITY if only an event can matter. */
double hnp_advance(struct hnp *hnp);

/* Whether the HNP was stopped, or is a direct run's, and no request is left but --stop's own. */
bool hnp_is_done(const struct hnp *hnp);

#endif
