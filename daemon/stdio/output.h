/* Carries the ranks' stdout and stderr to the HNP in whole lines, as far as its credit goes.
 * A pipe is read until its end, which may come after its rank's: a child can hold it. */
#ifndef MUSTER_DAEMON_STDIO_OUTPUT_H
#define MUSTER_DAEMON_STDIO_OUTPUT_H

#include "daemon/uplink.h"

struct output *output_create(struct event_base *base, struct uplink *uplink, int window);
void output_free(struct output *output);

/* Takes the read ends of a rank's stdout and stderr. */
void output_add(struct output *output, int job, int rank, int out, int err);

void output_credit(struct output *output, enum frame_kind kind, int bytes);

/* Sends what lies in the rank's pipes now, credit permitting. */
void output_drain(struct output *output, int job, int rank);

/* Ends every pipe at what it holds now. */
void output_seal(struct output *output);
bool output_is_over(const struct output *output);

/* Whether a pipe has had to wait for credit since the last call, while no more than `most` bytes
 * have been read since output_mark(). */
void output_mark(struct output *output);
bool output_was_held_back(struct output *output, size_t most);

#endif
