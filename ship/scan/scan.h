/* The state of one search for the files that some programs need; used only within ship/. Files keep
 * their paths below the shipped tree's root, along with the symbolic links that lead to them, so
 * relative paths between files still work. */
#ifndef MUSTER_SHIP_SCAN_SCAN_H
#define MUSTER_SHIP_SCAN_SCAN_H

#include "ship/archive/manifest.h"
#include "transport/protocol/message.h"

struct scan {
    struct manifest *manifest;
    struct relocation *relocation;
    const struct strv *env; /* of the program being scanned */
    const char *cwd;        /* likewise */
    struct strv linked;     /* queue of files for linking_complete() */
    int linked_done;
    struct table seen; /* what scan_is_new() was asked */
    struct strv system_folders;
    struct strv inherited; /* the folders of the program's DT_RPATH */
    int glibc, machine;    /* the glibc 2.x and the EM_ machine that the files need; 0 for any */
};

/* True only the first time for each kind and name. */
bool scan_is_new(struct scan *scan, const char *kind, const char *name);

/* Adds a file and the links on the way to it. For a directory, adds only those links. Returns the
 * real path, which the caller frees, or NULL if it cannot be read. */
char *scan_add_path(struct scan *scan, const char *path);

/* Adds the file `source` as folder/name, a path relative to the shipped tree's root. */
void scan_add_as(struct scan *scan, const char *source, const char *folder, const char *name,
                 unsigned flags);

/* Queues a program or library, which linking_complete() adds along with its libraries. */
void scan_add_linked(struct scan *scan, const char *path);

/* Adds all below `folder` that matches `pattern`, but for the top-level names in `skipped`, which
 * may be NULL. */
void scan_add_folder(struct scan *scan, const char *folder, const char *pattern,
                     const struct strv *skipped);

/* Both put the shipped copy of `path` in the ranks' variable `name`: the first before the
 * variable's other paths, the second in their place. */
void scan_prepend(struct scan *scan, const char *name, const char *path);
void scan_set(struct scan *scan, const char *name, const char *path);

#endif
