/* Moves a run's jobs through their phases: hosts, room, map, plans, end. A first job and a spawned
 * one take this one path. */
#ifndef MUSTER_HNP_LAUNCH_ADVANCE_H
#define MUSTER_HNP_LAUNCH_ADVANCE_H

#include "hnp/exchange/exchange.h"

/* Returns whether any job is left. Runs advance in the order they came, and one that waits for room
 * closes the queue to later ones. */
bool advance_jobs(struct run *run, struct exchange *exchange, bool *queue_is_open);

/* The keeper has answered for a piece of a preloaded file. */
void advance_take_stored(struct run *run, struct keeper_ref *keeper,
                         const struct reply_message *reply);

/* A piece has been read. As hnp_take_file(). */
void advance_take_file(struct run *run, const struct file_content *content,
                       const struct error *err);

#endif
