/* Carries the ranks' stdout and stderr to the HNP in whole lines, as far as its credit goes.
 * A pipe is read until its end, which may come after its rank's: a child can hold it. */
#ifndef MUSTER_DAEMON_STDIO_OUTLET_H
#define MUSTER_DAEMON_STDIO_OUTLET_H

#include "daemon/uplink.h"

struct outlet *outlet_create(struct event_base *base, struct uplink *uplink, int window);
void outlet_free(struct outlet *outlet);

/* Takes the read ends of a rank's stdout and stderr. */
void outlet_add(struct outlet *outlet, int job, int rank, int out, int err);

void outlet_credit(struct outlet *outlet, enum frame_kind kind, int bytes);

/* Sends what lies in the rank's pipes now, credit permitting. */
void outlet_drain(struct outlet *outlet, int job, int rank);

/* Ends every pipe at what it holds now. */
void outlet_seal(struct outlet *outlet);
bool outlet_is_over(const struct outlet *outlet);

/* Whether a pipe has had to wait for credit since the last call, while no more than `most` bytes
 * have been read since outlet_mark(). */
void outlet_mark(struct outlet *outlet);
bool outlet_was_held_back(struct outlet *outlet, size_t most);

#endif
