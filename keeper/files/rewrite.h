/* Fits the files of a shipped tree that is being built to where it will lie on this host. Paths of
 * entries are relative to `root`, and their folders must be writable. A file is replaced, not
 * changed, so the cache's object stays as it was sent. */
#ifndef MUSTER_KEEPER_FILES_REWRITE_H
#define MUSTER_KEEPER_FILES_REWRITE_H

#include "ship/archive/manifest.h"
#include "transport/protocol/message.h"

#define LOADER_PATH_VARIABLE "MUSTER_LIBRARY_PATH"

struct rewriting {
    const char *root;
    const struct relocation *relocation;
};

/* Leads the paths of places that the file names into the tree. */
int rewrite_places(struct rewriting self, const struct file_entry *entry, struct error *err);

/* A place may be shown at another path, where a relative link would lead out of the tree. Returns
 * the target that the link is to have, for the caller to free. */
char *rewrite_target(struct rewriting self, const struct file_entry *link);

/* Renames the program, and puts in its place a script that starts it with a shipped loader: its
 * own, or the head's for a host whose glibc is too old. So the program works however it is started,
 * and the host's own tools never load the shipped glibc. */
int rewrite_wrap(struct rewriting self, const struct file_entry *program, struct error *err);
char *rewrite_wrapped_path(const char *path);   /* its new name; the caller frees it */
char *rewrite_unwrapped_path(const char *path); /* the inverse; NULL unless it has such a name */

/* Gives a Python the module shims/moved_paths.py, in `site`, one of the relocation's. */
int rewrite_add_module(struct rewriting self, const char *site, struct error *err);

#endif
