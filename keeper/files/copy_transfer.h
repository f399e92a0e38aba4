/* The files that an update of a copy (update.h) wants, on their way to it: from the HNP, or from a
 * host that shares a folder with this one and wants the same. A zeroed transfer is over. */
#ifndef MUSTER_KEEPER_FILES_COPY_TRANSFER_H
#define MUSTER_KEEPER_FILES_COPY_TRANSFER_H

#include "keeper/files/kept_copy.h"
#include "keeper/files/request.h"
#include "keeper/files/sharing.h"
#include "ship/archive/unpacker.h"

struct copy_transfer {
    struct file_request request;
    struct copy *copy;
    struct unpacker *unpacker; /* NULL unless it is under way */
    struct sharing beside_copies, beside_trees;
};

/* Call once the request has its files. The transfer must then stay where it is. */
int transfer_begin(struct copy_transfer *self, struct copy *copy, struct error *err);

/* Returns 1 once all files are there, 0 until then, or -1. After a last piece with 0, the request
 * is a new one. */
int transfer_take(struct copy_transfer *self, struct bytes piece, bool is_last, struct error *err);
void transfer_clear(struct copy_transfer *self); /* removes a file that is not whole */

/* Call once the request's answer is whole. Returns whether another host of the run `run` will
 * leave this one the files. */
bool transfer_follows_another(struct copy_transfer *self, const struct kept_copy *kept,
                              const struct directory_message *request, const char *run);

enum replay_state {
    REPLAY_FAILED = -1,
    REPLAY_GOES_ON,
    REPLAY_DONE,
    REPLAY_FELL_SHORT /* the transfer has begun anew, for the HNP to send the files */
};

/* Unpacks the next piece of what that host has left, if there is one. */
enum replay_state transfer_replay(struct copy_transfer *self, struct error *err);

#endif
