/* A manifest: a list of files, directories and links, in the form that is sent to hosts and stored
 * in their caches. muster-ship(7) has the encoding. A zeroed manifest is empty. A manifest owns the
 * strings of its entries. */
#ifndef MUSTER_SHIP_ARCHIVE_MANIFEST_H
#define MUSTER_SHIP_ARCHIVE_MANIFEST_H

#include <stdio.h>
#include <sys/stat.h>

#include "ship/archive/digest.h"
#include "transport/protocol/frame.h"
#include "util/table.h"

enum file_type {
    TYPE_FILE = 'f',
    TYPE_DIRECTORY = 'd',
    TYPE_LINK = 'l'
};

enum {
    FILE_IS_PROGRAM = 1, /* a dynamically linked executable */
    FILE_IS_GLIBC = 2,   /* part of glibc; sent only to a host whose own glibc is too old */
};

/* A file's inode, size, mtime and ctime as text, which changes whenever the file does. */
struct file_stamp {
    char text[96];
};

struct file_entry {
    char type; /* enum file_type */
    unsigned mode, flags;
    long long size, mtime;
    struct digest hash; /* may be empty */
    char *path;         /* relative */
    char *target;       /* of a link; else empty */

    /* These fields are not encoded, so only the sender has them. */
    char *source;
    struct file_stamp stamp;
    long long changed_at;
    long rpath_offset; /* unless 0, the offset of a DT_RPATH tag that is sent as DT_RUNPATH */
    int copy_fd;       /* unless 0, the content is read from this descriptor; see snapshot.h */
    long long copy_offset;
};

struct manifest {
    struct file_entry *entries;
    int count;
    long long bytes;
    struct table places; /* a path to its index */
};

/* Both return the new entry, or the existing one if the path is already listed. The pointer is
 * valid until the next entry is added. */
struct file_entry *manifest_add(struct manifest *manifest, const char *path, const char *source,
                                const struct stat *status);
struct file_entry *manifest_add_copy(struct manifest *manifest, const struct file_entry *entry);
struct file_entry *manifest_find(const struct manifest *manifest, const char *path);
void manifest_clear(struct manifest *manifest);

/* Returns whether to list a file or link, or to enter a directory. */
typedef bool manifest_filter(void *owner, const char *source, const struct stat *status);

/* Adds all that lies below the directory `source` under `path`, which may be empty. A directory
 * follows its contents; a device or pipe is left out. `filter` may be NULL. */
int manifest_add_contents(struct manifest *manifest, const char *path, const char *source,
                          manifest_filter *filter, void *owner, struct error *err);

struct bytes manifest_encode(const struct manifest *manifest); /* the caller frees them */
int manifest_decode(struct manifest *manifest, struct bytes bytes, struct error *err);

void entry_encode(FILE *out, const struct file_entry *entry);

/* Decodes one entry, whose strings then point into `bytes`. Returns its encoded size; 0 if more
 * bytes are needed; -1 if they are invalid. */
long entry_decode(struct bytes bytes, struct file_entry *entry);

struct file_stamp file_stamp(const struct stat *status);

bool entry_has_changed(const struct file_entry *entry); /* on disk; false unless a regular file */

/* Read an entry's content as it is to be sent. entry_open() returns a descriptor, and entry_read()
 * a count of bytes. entry_close() fails if the file has changed since it was listed. */
int entry_open(const struct file_entry *entry, struct error *err);
long entry_read(const struct file_entry *entry, int fd, long long offset, char *bytes, size_t size,
                struct error *err);
int entry_close(const struct file_entry *entry, int fd, struct error *err);

#endif
