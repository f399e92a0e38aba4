/* Creates a manifest's entries below one directory, by the rules of cursor.h. An entry whose name
 * is taken is an error, unless it is a directory or the writer `replaces`. */
#ifndef MUSTER_SHIP_ARCHIVE_WRITER_H
#define MUSTER_SHIP_ARCHIVE_WRITER_H

#include "ship/archive/cursor.h"
#include "ship/archive/manifest.h"

struct writer {
    struct cursor cursor;
    bool replaces; /* a file takes the place of another, at once and when it is whole */

    /* Of a file that is not yet whole. */
    int fd;     /* or -1 */
    char *name; /* in the cursor's folder */
    long long offset;
};

int writer_open(struct writer *writer, const char *root, struct error *err);
void writer_close(struct writer *writer);

/* Creates the entry. For a regular file, pass its content to writer_add(), then call writer_end()
 * or writer_discard(). */
int writer_begin(struct writer *writer, const struct file_entry *entry, struct error *err);
int writer_add(struct writer *writer, const struct file_entry *entry, struct bytes content,
               struct error *err);
int writer_end(struct writer *writer, const struct file_entry *entry, struct error *err);
void writer_discard(struct writer *writer); /* removes a file that is not whole, if there is one */

/* Makes the entry as a hard link to `existing`. */
int writer_link(struct writer *writer, const struct file_entry *entry, const char *existing,
                struct error *err);

/* Writes the entry's content from `offset` on, reading `from` to its end. Returns -1 with errno. */
int entry_fill(const struct file_entry *entry, int fd, long long offset, int from);

/* The mode that the entry is given on disk: its owner can always read it. */
unsigned entry_disk_mode(const struct file_entry *entry);

/* Gives what lies at the entry's base name in `folder` its mode and time. Follows no link. */
void entry_set_metadata(const struct file_entry *entry, int folder);

#endif
