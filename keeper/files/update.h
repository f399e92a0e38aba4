/* Brings a copy (copy.h) up to date with the head's list of files: removes what the list lacks, and
 * says which files must be sent. What ranks have changed and not yet sent home is left alone. */
#ifndef MUSTER_KEEPER_FILES_UPDATE_H
#define MUSTER_KEEPER_FILES_UPDATE_H

#include "keeper/files/kept_copy.h"
#include "keeper/files/request.h"

/* All of it is borrowed. */
struct copy_update {
    struct copy *copy;
    struct kept_copy *kept;   /* or NULL */
    const struct strv *roots; /* unless NULL, only what lies in these absolute paths is wanted */
    bool spares_own;          /* what ranks here have written is left alone even if it is home */
    bool only_adds;
    struct file_request *request; /* gets the files that must be sent */
};

/* For a kept copy that a run has just taken: makes the index tell what is on the disk. */
int update_take_stock(struct copy *copy, const struct kept_copy *kept, struct error *err);

bool update_is_needed(const struct copy *copy, const char *sum);
int update_begin(struct copy_update *self, struct bytes list, struct error *err);

/* Makes the entries of FILE_IS_SHIPPED from the tree at `root`. A program that the tree starts by a
 * script becomes a link to that. */
int update_from_tree(struct copy *copy, const char *root, struct error *err);

/* Rescues the files that ranks have written where nothing comes home from. */
int update_rescue_ignored(struct copy *copy, struct kept_copy *kept, struct error *err);

#endif
