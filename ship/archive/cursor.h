/* Opens the folders below one directory, for calls such as openat(). Paths are not trusted: the
 * cursor follows no link, and never leaves the directory. It stays in the last folder, so a run of
 * paths in one folder costs no system call. */
#ifndef MUSTER_SHIP_ARCHIVE_CURSOR_H
#define MUSTER_SHIP_ARCHIVE_CURSOR_H

#include <stdbool.h>

#include "util/error.h"

struct cursor {
    char *root; /* fixed while it is open, so any thread may read it */
    int root_fd;
    char *folder; /* within the root; NULL if the cursor is in none */
    int folder_fd;
    bool is_writable;
    unsigned old_mode; /* unless 0, the folder is read-only, and gets this mode back */
};

/* Close the cursor whatever the result. A zeroed one may be closed too. */
int cursor_open(struct cursor *cursor, const char *root, struct error *err);
void cursor_close(struct cursor *cursor);

/* Whether the path is relative, and has no part that is empty, too long, "." or "..". */
bool cursor_accepts(const char *path);

/* Both return the folder that holds `path`, or -1 with errno. The descriptor is the cursor's, and
 * lasts until its next call. The second is for changing the folder: it makes those that are
 * missing, and lends a read-only one the permission to write. */
int cursor_find(struct cursor *cursor, const char *path);
int cursor_make(struct cursor *cursor, const char *path);

/* Call this when a folder may have been removed or replaced, or is to get another mode. */
void cursor_leave(struct cursor *cursor);

/* Opens what lies at `path`, without following a link or waiting for a pipe. -1 with errno. */
int cursor_open_file(struct cursor *cursor, const char *path, int flags);

#endif
