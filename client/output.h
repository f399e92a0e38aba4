/* Writes the ranks' output to stdout, stderr or files, with tags, and shows the progress line. */
#ifndef MUSTER_CLIENT_OUTPUT_H
#define MUSTER_CLIENT_OUTPUT_H

#include <event2/event.h>

#include "cli/options.h"
#include "client/spool.h"

/* Output was lost, and the run should end with `status`. Where possible, `why` is printed first. */
typedef void output_failure_handler(void *owner, int status, const char *why);

/* Borrows the options and `stdio`, the streams by frame kind, which get credit as data is written.
 */
struct client_output *output_new(struct event_base *base, const struct output_options *options,
                                 struct stream *stdio, output_failure_handler *failed, void *owner);

/* From now on, the ranks' output goes to the record's files. No write may be in progress. */
void output_use_record(struct client_output *output, struct record_files files);

/* Queues the packet's data. An empty packet only creates the file, if any, for its rank and
 * stream. */
void output_write(struct client_output *output, const struct packet *packet);
void output_save(struct client_output *output, const char *path, enum spool_file_mode mode,
                 struct bytes data);
void output_progress(struct client_output *output, const char *text); /* "" removes the line */
void output_complain(struct client_output *output, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

bool output_is_idle(const struct client_output *output);
bool output_lost_stderr(const struct client_output *output); /* a write to it has failed */

/* If a write to stdout or stderr has been blocked for `seconds`, drops it and all later output to
 * that destination, and returns true. */
bool output_abandon_stalled(struct client_output *output, double seconds);

void output_free(struct client_output *output);

#endif
