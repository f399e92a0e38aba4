/* The state of one search for all that some programs need, private to this folder. Files keep their
 * paths, with the links that lead to them, so that whatever is found relative to another still is.
 */
#ifndef MUSTER_SHIP_SCAN_SCAN_H
#define MUSTER_SHIP_SCAN_SCAN_H

#include "ship/archive/manifest.h"
#include "transport/protocol/message.h"

struct scan {
    struct manifest *manifest;
    struct relocation *relocation;
    const struct strv *env; /* of the program at hand */
    const char *cwd;        /* likewise */
    struct strv linked;     /* files whose libraries are wanted too; grows while it is worked off */
    int linked_done;
    struct table seen; /* what scan_is_new() was asked */
    struct strv system_folders;
    struct strv inherited; /* the folders of the program's DT_RPATH */
    int glibc, machine;    /* that the files need; 0 for any */
};

/* True only the first time for each kind and name. */
bool scan_is_new(struct scan *scan, const char *kind, const char *name);

/* Adds a file, and returns its real path, which the caller frees; NULL if it is not there. For a
 * directory it adds only the way to it. */
char *scan_add_path(struct scan *scan, const char *path);

/* Adds a file under another path, which is relative. */
void scan_add_as(struct scan *scan, const char *source, const char *folder, const char *name,
                 unsigned flags);

/* Adds a program or library, and later what it is linked with. */
void scan_add_linked(struct scan *scan, const char *path);

/* Adds all below `folder` that matches `pattern`, but for the top-level names in `skipped`, which
 * may be NULL. */
void scan_add_folder(struct scan *scan, const char *folder, const char *pattern,
                     const struct strv *skipped);

/* Has ranks get the shipped `path` in a variable: before its other paths, or in their place. */
void scan_prepend(struct scan *scan, const char *name, const char *path);
void scan_set(struct scan *scan, const char *name, const char *path);

#endif
