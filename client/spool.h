/* Writes to descriptors and files, in order, on a thread. The queue has no limit of its own: the
 * HNP gets credit only for bytes that have been written, and that keeps it short. */
#ifndef MUSTER_CLIENT_SPOOL_H
#define MUSTER_CLIENT_SPOOL_H

#include <event2/buffer.h>
#include <event2/event.h>

#include "client/receipts.h"
#include "transport/protocol/stream.h"

/* Called from the loop for each failed write, with its fd or path, and an errno. */
typedef void spool_failure_handler(void *owner, int fd, const char *path, int error);

enum spool_file_mode {
    SPOOL_APPEND,
    SPOOL_REPLACE,
    SPOOL_CREATE, /* as SPOOL_REPLACE, making the folders that lead to it */
    SPOOL_STORE,  /* replaces a private file in one step */
};

/* Borrows `stdio`, the streams to give credit to, which is indexed by frame kind. */
struct spool *spool_new(struct event_base *base, struct stream *stdio,
                        spool_failure_handler *failed, void *owner);

/* Both return a buffer to append to, which is valid until the next call on the spool. */
struct evbuffer *spool_to_fd(struct spool *spool, int fd);
struct evbuffer *spool_to_file(struct spool *spool, const char *path, enum spool_file_mode mode);

/* From now on, notes in the record what has been written. The second notes the packet queued last.
 */
void spool_keep_receipts(struct spool *spool, struct record_files files);
void spool_add_receipt(struct spool *spool, const struct packet *packet);

/* Gives `stream` that much credit once everything queued so far has been written or dropped. */
void spool_add_credit(struct spool *spool, enum frame_kind stream, int bytes);

bool spool_is_idle(const struct spool *spool);

/* If a write has been under way for `seconds`, drops it and all that follows, and returns true. */
bool spool_abandon_if_stalled(struct spool *spool, double seconds);

void spool_free(struct spool *spool);

#endif
