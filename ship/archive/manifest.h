/* A list of files, directories and links, as it travels and as a host's cache stores it.
 * muster-ship(7) has the encoding. A zeroed manifest is empty; it owns its entries' strings. */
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
    FILE_IS_PROGRAM = 1, /* it is started through a loader */
    FILE_IS_GLIBC = 2,   /* only a host whose own is too old needs it */
};

/* Equal for one file for as long as it does not change. */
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

    /* Only where it is sent from. */
    char *source;
    struct file_stamp stamp;
    long long changed_at;
    long rpath_offset; /* unless 0: there DT_RPATH is to read DT_RUNPATH */
    int copy_fd;       /* unless 0: its content is read there instead; see snapshot.h */
    long long copy_offset;
};

struct manifest {
    struct file_entry *entries;
    int count;
    long long bytes;
    struct table places; /* a path to its index */
};

/* Both return the entry, valid until the next is added; for a path that is listed, that one. */
struct file_entry *manifest_add(struct manifest *manifest, const char *path, const char *source,
                                const struct stat *status);
struct file_entry *manifest_add_copy(struct manifest *manifest, const struct file_entry *entry);
struct file_entry *manifest_find(const struct manifest *manifest, const char *path);
void manifest_clear(struct manifest *manifest);

/* Says whether to take a file or link, or to enter a directory. */
typedef bool manifest_filter(void *owner, const char *source, const struct stat *status);

/* Adds all that lies below the directory `source` under `path`, which may be empty. A directory
 * follows its contents; a device or pipe is left out. `filter` may be NULL. */
int manifest_add_contents(struct manifest *manifest, const char *path, const char *source,
                          manifest_filter *filter, void *owner, struct error *err);

struct bytes manifest_encode(const struct manifest *manifest); /* the caller frees them */
int manifest_decode(struct manifest *manifest, struct bytes bytes, struct error *err);

void entry_encode(FILE *out, const struct file_entry *entry);

/* Returns how many bytes make the entry, which borrows them; 0 if more are needed, -1 for garbage.
 */
long entry_decode(struct bytes bytes, struct file_entry *entry);

struct file_stamp file_stamp(const struct stat *status);

bool entry_has_changed(const struct file_entry *entry); /* its source, if that is a file */

/* Opens the source; reads it as it is to arrive; and closes it, failing if it has changed. */
int entry_open(const struct file_entry *entry, struct error *err);
long entry_read(const struct file_entry *entry, int fd, long long offset, char *bytes, size_t size,
                struct error *err);
int entry_close(const struct file_entry *entry, int fd, struct error *err);

#endif
