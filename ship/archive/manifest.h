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
    TYPE_LINK = 'l',
    TYPE_NONE = '-' /* nothing has that path; never in a manifest that is sent */
};

enum {
    FILE_IS_PROGRAM = 1, /* a dynamically linked executable */
    FILE_IS_GLIBC = 2,   /* part of glibc; sent only to a host whose own glibc is too old */

    FILE_NAMES_PLACES = 128,   /* it has paths in it, which a host leads into its tree */
    FILE_IS_CONVERTER = 256,   /* for iconv(); sent with glibc, or to a host that has none */
    FILE_HAS_OWN_LOADER = 512, /* a program that does not use the system's */

    /* The rest are never set in a shipped tree. */
    FILE_IS_SPARSE = 4,
    FILE_IS_SHIPPED = 8,     /* not sent, since the shipped tree has it at the path `target` */
    FILE_MAY_CHANGE = 16,    /* it is sent as it is when its turn comes, or not if it is gone */
    FILE_IS_UNFINISHED = 32, /* see ship/mirror/change.h, for this and the next */
    FILE_HAS_SOURCE = 64,
    FILE_IS_DELTA = 1024, /* only in a stream: see wanted.h */
};

/* A file's set-ID bits never travel. */
enum {
    DIRECTORY_MODES = ACCESSPERMS | S_ISGID | S_ISVTX
};

/* This changes whenever the file does. */
struct file_stamp {
    unsigned long long inode;
    long long size;
    struct timespec mtime, ctime;
};

struct file_entry {
    char type; /* enum file_type */
    unsigned mode, flags;
    long long size, mtime;
    int mtime_nsec;
    struct digest hash; /* may be empty */
    char *path;         /* relative */
    char *target;       /* of a link; or the head's path of a file that is shipped under another */

    /* These fields are not encoded, so only the sender has them. */
    char *source;
    struct file_stamp stamp;
    long rpath_offset; /* unless 0, the offset of a DT_RPATH tag that is sent as DT_RUNPATH */
    int package;       /* unless 0, the number of the package that it is shipped for */
    int copy_fd;       /* unless 0, the content is read from this descriptor; see snapshot.h */
    long long copy_offset;
};

struct manifest {
    struct file_entry *entries;
    int count;
    long long bytes;
    int *slots; /* a hash table by path, of indexes plus one; a tree would cost most of a scan's
                   time */
    size_t slot_count;
};

/* Both return the new entry, or the existing one if the path is already listed. The pointer is
 * valid until the next entry is added. */
struct file_entry *manifest_add(struct manifest *manifest, const char *path, const char *source,
                                const struct stat *status);
struct file_entry *manifest_add_copy(struct manifest *manifest, const struct file_entry *entry);
struct file_entry *manifest_find(const struct manifest *manifest, const char *path);
void manifest_clear(struct manifest *manifest);

/* Returns whether to list a file or link, or to enter a directory. To have a link followed, it
 * replaces `status` with that of the target. */
typedef bool manifest_filter(void *owner, const char *source, struct stat *status);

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
bool entry_take(struct bytes *bytes, struct file_entry *entry); /* the same, and moves past it */

/* The entry borrows `path` and `target`, and has no source. */
struct file_entry entry_from_status(const char *path, const char *target,
                                    const struct stat *status);

#define CONVERTERS_FOLDER ".gconv" /* in a shipped tree */

/* The folder in a shipped tree that has a program's private loader, as LOADER_NAME, and its C
 * library. The caller frees it. */
char *loader_folder(const char *loader);

struct file_stamp file_stamp(const struct stat *status);
bool file_stamp_equals(struct file_stamp one, struct file_stamp other);

/* The same but for ctime, which also moves when the file is renamed or gets another link. */
bool file_stamp_matches(struct file_stamp one, struct file_stamp other);

bool entry_has_changed(const struct file_entry *entry); /* on disk; false unless a regular file */

/* Read an entry's content as it is to be sent. entry_open() returns a descriptor, and entry_read()
 * a count of bytes. entry_close() fails if the file has changed since it was listed, unless it
 * may, and has no hash or has only grown. */
int entry_open(const struct file_entry *entry, struct error *err);
long entry_read(const struct file_entry *entry, int fd, long long offset, char *bytes, size_t size,
                struct error *err);
int entry_close(const struct file_entry *entry, int fd, struct error *err);

#endif
