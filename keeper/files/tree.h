/* One job's shipped files on this host: found whole in the cache, or built from what the cache has
 * and what the HNP then sends. */
#ifndef MUSTER_KEEPER_FILES_TREE_H
#define MUSTER_KEEPER_FILES_TREE_H

#include "ship/archive/unpacker.h"
#include "transport/protocol/message.h"

struct shipped_tree {
    struct message message; /* its MSG_OFFER */
    char *cache, *path;
    char *root; /* which mirrors the head's paths */
    int lock;
    int folder_lock; /* see path_lock_folder(); none unless positive */
    struct manifest manifest;
    char *draft; /* while it is being built */
    struct unpacker *unpacker;
};

enum tree_state {
    TREE_FAILED = -1,
    TREE_WHOLE,
    TREE_WANTS_MANIFEST,
    TREE_WANTS_FILES
};

/* With TREE_WANTS_FILES, `wanted` has the bits for the reply, and the caller frees it. The tree
 * must be closed whatever its state. */
enum tree_state tree_open(struct shipped_tree *tree, const struct message *offer,
                          struct bytes *wanted, struct error *err);
void tree_close(struct shipped_tree *tree);

/* On the head, a link to its own root stands for a tree. It lies in `folder`. */
enum tree_state tree_open_originals(struct shipped_tree *tree, const struct message *offer,
                                    const char *folder, struct error *err);

/* It is whole once the last piece has been taken. */
int tree_take(struct shipped_tree *tree, struct bytes piece, bool is_last, struct error *err);

#endif
