/* The daemon's child processes, the keepers, each of which starts one run's ranks. Frames pass
 * unparsed between a keeper and the HNP's channel, except that FRAME_TUNNEL goes to the run's
 * tunnel. One keeper is kept idle, so that the next run needs no fork. */
#ifndef MUSTER_DAEMON_KEEPER_POOL_H
#define MUSTER_DAEMON_KEEPER_POOL_H

#include "daemon/taken_cpus.h"
#include "keeper/run/local_run.h"

/* Borrows its arguments; the last two only until keeper_pool_close(). */
struct keeper_pool *keeper_pool_create(struct event_base *base, const struct local_host *host,
                                       struct wire *channel, struct taken_cpus *taken_cpus);
void keeper_pool_free(struct keeper_pool *pool);

/* Hands a run to a keeper. `frame` holds its MSG_RUN. */
void keeper_pool_begin_run(struct keeper_pool *pool, const struct frame *frame,
                           const struct run_message *run);

/* Returns false if no keeper has the frame's run. */
bool keeper_pool_forward(struct keeper_pool *pool, const struct frame *frame);

/* Reaps the children that have ended, and removes the processes and files of keepers that died. */
void keeper_pool_reap(struct keeper_pool *pool);

/* Tells every keeper to end its run and exit. Breaks the event loop once all have. */
void keeper_pool_close(struct keeper_pool *pool);

#endif
