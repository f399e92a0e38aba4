/* One job's shipped files on this host, as a tree in the cache (cache.h). The tree is either there
 * already, or is built from cached files and those that the HNP then sends. */
#ifndef MUSTER_KEEPER_FILES_TREE_H
#define MUSTER_KEEPER_FILES_TREE_H

#include "ship/archive/unpacker.h"
#include "transport/protocol/message.h"

struct shipped_tree {
    struct message message; /* a copy of the MSG_OFFER */
    char *cache, *path;
    char *root; /* the head's file /a/b is at root/a/b */
    int lock;
    int folder_lock; /* from path_lock_folder() on the cache; held only if positive */
    struct manifest manifest;
    bool with_converters; /* the files of FILE_IS_CONVERTER */
    char *draft;          /* the tree's temporary path while it is being built; else NULL */
    struct unpacker *unpacker;
};

enum tree_state {
    TREE_FAILED = -1,
    TREE_WHOLE,
    TREE_WANTS_MANIFEST,
    TREE_WANTS_FILES
};

/* With TREE_WANTS_FILES, `wanted` gets a bitmap of the manifest's entries that must be sent, which
 * the caller frees. The tree must be closed whatever the result. */
enum tree_state tree_open(struct shipped_tree *tree, const struct message *offer,
                          struct bytes *wanted, struct error *err);
void tree_close(struct shipped_tree *tree);

/* For the head node, which has the original files: the tree is a symbolic link to /, in
 * `folder`. */
enum tree_state tree_open_originals(struct shipped_tree *tree, const struct message *offer,
                                    const char *folder, struct error *err);

/* Unpacks a piece of the wanted files. After the last piece the tree is complete and in the
 * cache. */
int tree_take(struct shipped_tree *tree, struct bytes piece, bool is_last, struct error *err);

#endif
