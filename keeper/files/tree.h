/* One job's shipped files on this host, as a tree in the cache (cache.h). The tree is there
 * already; or it is an idle one of the same family, brought up to date; or it is new. */
#ifndef MUSTER_KEEPER_FILES_TREE_H
#define MUSTER_KEEPER_FILES_TREE_H

#include "keeper/files/sharing.h"
#include "keeper/files/tree_build.h"

enum tree_state {
    TREE_FAILED = -1,
    TREE_WHOLE,
    TREE_DEFERRED, /* another host of the run builds it in this cache */
    TREE_WANTS_MANIFEST,
    TREE_WANTS_FILES /* those of the build's request */
};

struct shipped_tree {
    enum tree_state state;
    struct message message; /* a copy of the MSG_OFFER; its id is 0 once it is answered */
    const char *user;       /* borrowed: this keeper's name among a tree's users */
    char *cache, *family;
    char *path; /* NULL until it is chosen */
    char *root; /* the head's file /a/b is at root/a/b */
    int lock;
    int folder_lock; /* from path_lock_folder() on the cache; held only if positive */
    struct manifest manifest;
    bool with_converters; /* the files of FILE_IS_CONVERTER */
    struct bytes earlier; /* the encoded manifest of the family's last tree, for a patch */
    struct sharing sharing;
    struct tree_build build;
};

/* Each sets the tree's state, and returns it. The tree must stay where it is, and be closed
 * whatever the result. `run` is the run's name. */
enum tree_state tree_open(struct shipped_tree *tree, const struct message *offer, const char *run,
                          const char *user, struct error *err);

/* For the head node, which has the original files: the tree is a symbolic link to /, in
 * `folder`. */
enum tree_state tree_open_originals(struct shipped_tree *tree, const struct message *offer,
                                    const char *folder, struct error *err);

/* For TREE_WANTS_MANIFEST: takes it as a patch for `earlier` (ship/archive/list_patch.h). */
enum tree_state tree_take_manifest(struct shipped_tree *tree, struct bytes patch,
                                   struct error *err);

/* For TREE_WANTS_FILES: unpacks a piece of the wanted files. After the last piece the tree is
 * whole, or has a new request. */
enum tree_state tree_take(struct shipped_tree *tree, struct bytes piece, bool is_last,
                          struct error *err);

/* Removes a tree that is not whole. A whole one keeps its user: see run_files_user_name(). */
void tree_close(struct shipped_tree *tree);

#endif
