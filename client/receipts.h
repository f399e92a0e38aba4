/* Which of the packets that keepers have spooled are in a detached run's record, so that --fetch
 * repeats none and misses none. The writer of the output adds a line after each batch, in the
 * format of muster-faults(7). */
#ifndef MUSTER_CLIENT_RECEIPTS_H
#define MUSTER_CLIENT_RECEIPTS_H

#include <event2/buffer.h>

#include "transport/protocol/packet.h"
#include "util/table.h"

/* Descriptors of a record's files, by frame kind. The receipts take the place of stdin. */
struct record_files {
    int fds[FRAME_STDERR + 1];
};

enum {
    RECEIPTS_FILE = FRAME_STDIN
};

/* The first notes a packet in `batch`. The second, once the batch's output is written, adds its
 * line. `written` has, by frame kind, the bytes that went to each file. */
void receipts_add(struct evbuffer *batch, const struct packet *packet);
void receipts_write(struct evbuffer *batch, const struct record_files *files,
                    const size_t *written);

/* Reads them into `last`, which the caller clears with table_clear() and free(). A kill or a crash
 * may have left the output or the receipts ahead, so both are cut back to what they agree on.
 * Returns -1 with errno. */
int receipts_load(struct table *last, const struct record_files *files);
bool receipts_have(const struct table *last, const struct packet *packet);

#endif
