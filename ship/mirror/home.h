/* The directory on the head that a run's results come home to, with what the run has put there. It
 * looks at paths and moves files, by the rules of cursor.h, and never destroys a file that the run
 * did not put there. merge.h decides what is moved. Paths are relative to the directory.
 *
 * All of this waits for the disk, so call it off the event loop. */
#ifndef MUSTER_SHIP_MIRROR_HOME_H
#define MUSTER_SHIP_MIRROR_HOME_H

#include <limits.h>

#include "ship/archive/cursor.h"
#include "ship/archive/ignore.h"
#include "ship/mirror/change.h"
#include "util/strv.h"

enum home_kind {
    HOME_MERGED,   /* the user's own directory, where the files of all hosts meet */
    HOME_PER_HOST, /* --collect: each host has a folder in it */
    HOME_FRESH,    /* likewise, in a new directory within `directory` */
};

/* A file or link that a host has put at home. */
struct arrival {
    const char *host;
    struct file_stamp stamp;
    struct digest hash; /* of its content, or of a link's target */
    bool is_original;   /* it is a file from before the run, which has only grown or been renamed */
    bool is_gone;
    char path[];
};

/* A host's version of a path that is kept in the run's records, and is not at that path. */
struct aside {
    const char *host;
    char *path, *place;
    struct file_entry version;
    struct file_entry base; /* the version at home that it was to replace */
};

/* Set the first group of fields, and zero the rest. The home owns all that it points to. */
struct home {
    enum home_kind kind;
    char *directory;
    char *run;          /* the run's id, which names its records */
    long long began_at; /* as in struct listing */
    struct ignore_rules rules;
    bool is_partial;     /* hosts were not sent all of the directory */
    char *in_place_host; /* one whose ranks write in the directory itself; or NULL */
    int attempt;

    struct cursor from, to;
    struct strv hosts; /* owns the names that the structs above point to */
    struct arrival **arrivals;
    int arrival_count;
    struct table arrivals_by_path;
    struct table asides; /* by their `place` */
    int staging_count;
    int preserved;               /* how many have been kept, in that way or among the records */
    int numbered;                /* how many old files have got a number, to make way */
    struct strv replaced_unseen; /* old files that were replaced although no host was sent them */
};

/* What lies at a path now. `entry` points into the struct, which must so stay where it is. */
struct found_file {
    struct file_entry entry;
    char target[PATH_MAX];
    bool is_blocked;         /* a folder on the way is a file or a link */
    struct arrival *arrival; /* unless NULL, it is still what a host has put there */
};

int home_open(struct home *self, struct error *err); /* makes the directory; safe to repeat */
void home_clear(struct home *self); /* removes the folders that have stayed empty */

/* Reads the file for its hash only if its size is one of the two given. */
void home_look(struct home *self, const char *path, long long size, long long other_size,
               struct found_file *found);

/* cursor_make() with the cursor `to`, but the run's records get a folder that only the user can
 * enter: a file there is no longer guarded by the folders of its own path. */
int home_make_way(struct home *self, const char *path);

/* These return -1 with errno. home_move() replaces what is at `to`. */
int home_move(struct home *self, const char *from, const char *to);
int home_link(struct home *self, const char *from, const char *to);
int home_remove(struct home *self, const char *path, bool is_directory);

void home_remove_with_folders(struct home *self, const char *path); /* those that it leaves empty */

/* Keeps what is found at a path if it is not the run's own, so that it may be replaced or removed:
 * among the run's records, or for --collect under a number. */
int home_preserve(struct home *self, const struct found_file *found);

/* Notes that `host` has put `entry` at `path`, or for TYPE_NONE has removed it. */
void home_note_arrival(struct home *self, const char *host, const char *path,
                       const struct file_entry *entry, bool is_original);

const char *home_host_name(struct home *self, const char *host); /* a copy that the home owns */
void home_free_aside(void *value); /* for table_clear(); accepts NULL */

#endif
