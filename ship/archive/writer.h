/* Creates a manifest's entries below one directory. Paths are not trusted: the writer follows no
 * link, never leaves the directory, and overwrites nothing. An entry whose name is taken gets a
 * numeric suffix, as in "out.1". */
#ifndef MUSTER_SHIP_ARCHIVE_WRITER_H
#define MUSTER_SHIP_ARCHIVE_WRITER_H

#include <limits.h>

#include "ship/archive/manifest.h"

struct writer {
    char *root;
    int root_fd;
    char *folder; /* of the last entry, within the root */
    int folder_fd;
    int fd; /* of a file that is not yet whole, or -1 */
    char name[NAME_MAX + 1];
    int renamed; /* how many entries got a suffix */
};

int writer_open(struct writer *writer, const char *root, struct error *err);
void writer_close(struct writer *writer); /* removes a file that is not whole */

/* Creates the entry. For a regular file, pass its content to writer_add(), then call
 * writer_end(). */
int writer_begin(struct writer *writer, const struct file_entry *entry, struct error *err);
int writer_add(struct writer *writer, struct bytes content, struct error *err);
int writer_end(struct writer *writer, const struct file_entry *entry, struct error *err);

/* Makes the entry as a hard link to `existing`. */
int writer_link(struct writer *writer, const struct file_entry *entry, const char *existing,
                struct error *err);

#endif
