/* Answers MSG_STACKS requests in order: stops the ranks (sample.h) and forks a process to unwind
 * them (unwinder.h), without blocking the keeper's event loop. */
#ifndef MUSTER_KEEPER_DEBUG_SAMPLER_H
#define MUSTER_KEEPER_DEBUG_SAMPLER_H

#include "keeper/run/local_run.h"

struct sampler *sampler_create(struct local_run *run);
void sampler_take_request(struct sampler *sampler, const struct message *request);

/* Takes the wait status of any child or traced thread. Returns true for a stop, false for an
 * exit. */
bool sampler_take_status(struct sampler *sampler, pid_t pid, int status);

void sampler_free(struct sampler *sampler); /* accepts NULL */

#endif
