/* Receives the files that the HNP sends a keeper: each job's shipped tree (tree.h), and the
 * files of the ranks' directory (directory.h). The receiver owns the trees, the streams and the
 * transfer. */
#ifndef MUSTER_KEEPER_FILES_RECEIVER_H
#define MUSTER_KEEPER_FILES_RECEIVER_H

#include "keeper/files/copy_transfer.h"
#include "keeper/files/relocation.h"

/* To initialize one, set `run` and zero the rest. */
struct receiver {
    struct local_run *run;
    struct shipped_tree **trees;
    int tree_count;
    struct copy_transfer transfer; /* of the directory's files, until their stream is over */
    bool has_own_sshfs;
    LIST_HEAD(, incoming_files) incoming;
    struct strv library_folders; /* where preloaded libraries are */
};

/* Sends the reply, now or from receiver_advance(), which is to be called after each event. */
void receiver_take_offer(struct receiver *self, const struct message *offer);
void receiver_advance(struct receiver *self);

/* Long work is done in steps, so that the keeper still hears of a kill. This brings about the event
 * for the next. */
void receiver_await_step(const struct receiver *self);

void receiver_open(struct receiver *self, const struct packet *open); /* accepts a file stream */

/* The result's `offer` is NULL if nothing was shipped for the job. */
struct shipped_job receiver_find(const struct receiver *self, int job);
void receiver_forget(struct receiver *self, int job);

bool receiver_has(const struct receiver *self, int job); /* all that is shipped for it */

void receiver_drop_transfer(struct receiver *self); /* and the stream of its files */

/* Drops the streams, deletes partly received files and trees, and unlocks the trees. Safe to
 * repeat. */
void receiver_clear(struct receiver *self);

#endif
