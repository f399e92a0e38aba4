/* Takes the files that the HNP sends a keeper: each job's shipped tree, and the run's preloads. */
#ifndef MUSTER_KEEPER_FILES_ARRIVALS_H
#define MUSTER_KEEPER_FILES_ARRIVALS_H

#include "keeper/files/relocation.h"
#include "ship/archive/manifest.h"

/* Zeroed but for `run`, it has none. */
struct arrivals {
    struct local_run *run;
    struct shipped_tree **trees;
    int tree_count;
    struct unpacker *preloader;
    int failed_transfer;
    struct strv library_folders; /* where preloaded libraries are */
    struct manifest
        watched; /* preloads whose change the kernel might not note, with their hashes */
};

/* Both reply. */
void arrivals_take_offer(struct arrivals *self, const struct message *offer);
void arrivals_take_piece(struct arrivals *self, const struct message *piece);

/* With no offer for a job that nothing was shipped for. */
struct shipped_job arrivals_find(const struct arrivals *self, int job);
void arrivals_forget(struct arrivals *self, int job);

/* Has each preloaded file that was changed count as a result. */
void arrivals_note_changes(struct arrivals *self);

/* Removes what is not whole, and lets go of the trees. Safe to repeat. */
void arrivals_clear(struct arrivals *self);

#endif
