/* Takes the files that the HNP sends a keeper: each job's shipped tree, and the run's preloads. */
#ifndef MUSTER_KEEPER_FILES_RECEIVER_H
#define MUSTER_KEEPER_FILES_RECEIVER_H

#include "keeper/files/relocation.h"
#include "ship/archive/manifest.h"

/* Zeroed but for `run`, it has none. */
struct receiver {
    struct local_run *run;
    struct shipped_tree **trees;
    int tree_count;
    struct unpacker *preloader;
    LIST_HEAD(, incoming_files) incoming;
    struct strv library_folders; /* where preloaded libraries are */
    struct manifest
        watched; /* preloads whose change the kernel might not note, with their hashes */
};

void receiver_take_offer(struct receiver *self, const struct message *offer); /* and replies */
void receiver_open(struct receiver *self, const struct packet *open); /* a stream of files */

/* With no offer for a job that nothing was shipped for. */
struct shipped_job receiver_find(const struct receiver *self, int job);
void receiver_forget(struct receiver *self, int job);

/* Has each preloaded file that was changed count as a result. */
void receiver_note_changes(struct receiver *self);

/* Removes what is not whole, and lets go of the trees. Safe to repeat. */
void receiver_clear(struct receiver *self);

#endif
