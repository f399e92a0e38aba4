/* Makes a shipped tree in the cache (cache.h) hold a manifest's files: a new tree, or one that held
 * another manifest, of which only the differences are touched. */
#ifndef MUSTER_KEEPER_FILES_TREE_BUILD_H
#define MUSTER_KEEPER_FILES_TREE_BUILD_H

#include "keeper/files/request.h"
#include "ship/archive/unpacker.h"
#include "transport/protocol/message.h"

/* What a tree is to be like on this host. All of it is borrowed. */
struct tree_plan {
    const struct offer_message *offer;
    const struct manifest *manifest;
    const char *cache, *path, *root;
    bool with_converters; /* the files of FILE_IS_CONVERTER */
};

/* Whether the entry lies in the tree as it should. No content is read. */
bool tree_has_entry(const struct tree_plan *plan, const struct file_entry *entry);

/* Set `plan`, and zero the rest. It must not be moved once it has begun. */
struct tree_build {
    struct tree_plan plan;
    char *changed; /* a bit for each entry that the tree did not have */
    struct file_request request;
    struct unpacker *unpacker; /* for the files of the request; NULL if it wants none */
};

/* Puts in the tree all that the cache has. `former` lists what the tree holds, and is empty for a
 * new one. The bases of changed files are taken from `bases`, a tree's root, or NULL. */
int tree_build_begin(struct tree_build *self, const struct manifest *former, const char *bases,
                     struct error *err);

int tree_build_await_files(struct tree_build *self, struct error *err); /* with a new unpacker */

/* Call when the unpacker has had all. Fits the files to this host, and makes them read-only. */
int tree_build_finish(struct tree_build *self, struct error *err);
void tree_build_clear(struct tree_build *self); /* safe to repeat */

#endif
