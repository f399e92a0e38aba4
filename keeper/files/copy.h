/* A directory on this host that the head's files are copied into, or that ranks write results to,
 * with an index of what the head has of it. Comparing the two finds what ranks have changed. Paths
 * are relative to the root. One thread at a time may use a copy, which owns all that it points to.
 */
#ifndef MUSTER_KEEPER_FILES_COPY_H
#define MUSTER_KEEPER_FILES_COPY_H

#include "ship/archive/cursor.h"
#include "ship/archive/ignore.h"
#include "ship/archive/manifest.h"
#include "util/strv.h"

/* What is known of an indexed path besides its entry. */
struct path_state {
    bool is_unsure;     /* its content may have changed although its stamp has not */
    bool is_unfinished; /* it went home as FILE_IS_UNFINISHED */
    bool sends_whole;   /* home lacks the bytes that it last sent */
    bool is_own;        /* ranks here have written it */
    bool is_unsent;     /* an earlier run wrote it, and it may never have come home */
    bool is_saved;      /* the stored index has it as it is */
    bool is_seen;       /* for one pass over the index */
    int misses;         /* how often in a row it has changed while a generation was made */
    double open_since;  /* when it was first found open and replaced; or 0 */
};

struct copy {
    struct cursor cursor;
    struct manifest index;     /* the stamps are this host's; a path that is gone has TYPE_NONE */
    struct path_state *states; /* one for each entry */
    bool has_changed;          /* the index has, since it was loaded or saved */

    /* Only what lies in `directory` and is not ignored comes home. */
    char *directory; /* may be "" */
    struct ignore_rules rules;
    bool has_ignored;             /* a scan for home has passed over something */
    bool is_mirror;               /* muster's own names are ignored too */
    bool is_in_memory, is_remote; /* on tmpfs; on NFS */
};

struct copy *copy_open(const char *root, const char *directory, struct error *err); /* or NULL */
void copy_free(struct copy *self); /* accepts NULL */

/* The entry of a path that is in the index and is not gone, or NULL. */
struct file_entry *copy_find(const struct copy *self, const char *path);
struct path_state *copy_state(const struct copy *self, const struct file_entry *indexed);

/* Puts the entry in the index, and returns its state, which is zeroed. The second takes the stamp
 * from the disk. */
struct path_state *copy_record(struct copy *self, const struct file_entry *entry);
struct path_state *copy_record_made(struct copy *self, const struct file_entry *entry);

bool copy_is_as_indexed(struct copy *self, const char *path); /* looks at the disk */
bool copy_sends_home(const struct copy *self, const char *path, bool is_directory);

struct copy_scan {
    bool is_for_home;     /* only what comes home, and also what is unsure or must be sent again */
    bool skips_directory; /* only what is new or changed outside it */
    bool reads_content;   /* of the files whose stamps are unchanged */

    /* What differs from the index, as it is now, without hashes. A directory precedes its files. */
    struct manifest differences;
    bool has_missed; /* a file went away while the scan was at it */
};

/* The caller clears `differences`, whatever the result. */
int copy_scan(struct copy *self, struct copy_scan *scan, struct error *err);

#endif
