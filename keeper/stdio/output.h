/* Forwards the ranks' stdout and stderr to the HNP in whole lines, and stops reading while the HNP
 * has given no credit, unless the run spools. A pipe is read until end of file, which comes after
 * the rank's exit if a child process still holds the pipe. */
#ifndef MUSTER_KEEPER_STDIO_OUTPUT_H
#define MUSTER_KEEPER_STDIO_OUTPUT_H

#include "keeper/run/uplink.h"

typedef void stderr_listener(void *owner, struct sender from, struct bytes lines);

/* `listener`, unless NULL, is shown all stderr as it is read. */
struct output_pipes *output_pipes_create(struct event_base *base, struct uplink *uplink, int window,
                                         stderr_listener *listener, void *owner);
void output_pipes_free(struct output_pipes *pipes);

/* The first keeps all output from now on in journals in `folder`, so that ranks need not wait for
 * credit. The second sends what an earlier keeper has kept there. */
void output_pipes_spool(struct output_pipes *pipes, const char *folder);
void output_pipes_replay(struct output_pipes *pipes, const char *folder);
void output_pipes_sync(const struct output_pipes *pipes);     /* puts what is unsent on the disk */
bool output_pipes_have_gap(const struct output_pipes *pipes); /* in the journals */
bool output_pipes_were_refused(
    const struct output_pipes *pipes); /* the HNP has given this host up */

/* Takes the read end of a rank's stdout or stderr. `has_peers` says that other ranks write to the
 * same place, so that their lines could land inside one of this rank's. */
void output_pipes_add(struct output_pipes *pipes, enum frame_kind kind, struct sender from, int fd,
                      bool has_peers);

/* Sends what lies in the rank's pipes now, credit permitting. */
void output_pipes_drain(struct output_pipes *pipes, struct sender from);

/* Reads from each pipe only what it holds now, and then closes it, even if it still has a
 * writer. */
void output_pipes_seal(struct output_pipes *pipes);
bool output_pipes_is_over(const struct output_pipes *pipes);

/* output_pipes_was_held_back() returns whether any pipe has waited for credit since the last call
 * of either function; but false once more than `most` bytes have been read since
 * output_pipes_mark(). */
void output_pipes_mark(struct output_pipes *pipes);
bool output_pipes_was_held_back(struct output_pipes *pipes, size_t most);

#endif
