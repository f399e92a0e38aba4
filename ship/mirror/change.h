/* One change that a host has made to its copy of a directory, and what is to become of it at home.
 *
 * Changes travel in generations. A generation is a stream of files (ship/archive/packer.h): the new
 * bytes of each changed file, under change_content_name(), and then CHANGE_LIST_NAME with the
 * encoded changes. Paths are relative to the directory. */
#ifndef MUSTER_SHIP_MIRROR_CHANGE_H
#define MUSTER_SHIP_MIRROR_CHANGE_H

#include "ship/archive/manifest.h"

#define CHANGE_LIST_NAME "changes"

/* Each entry is a version of a path; TYPE_NONE is its absence. The strings are borrowed. */
struct change {
    /* With FILE_IS_UNFINISHED, it replaces a file and its writer has yet to close it. */
    struct file_entry next;
    struct file_entry base; /* what the host last got from home, or sent there */

    /* Only if `next` has FILE_HAS_SOURCE: an earlier file whose bytes it begins with, and which are
     * not sent again. That is `base` for a file that has grown, or a file that was renamed. */
    struct file_entry source;
};

void change_encode(FILE *out, const struct change *change);

/* Decodes the first change of `*bytes`, and moves past it. False if they are invalid. */
bool change_decode(struct bytes *bytes, struct change *change);

struct digest change_content_name(const char *path);
long long change_offset(const struct change *change); /* where its new bytes begin */
bool change_is_rename(const struct change *change);

/* Whether two versions have the same type and content. Modes and times do not count. */
bool version_equals(const struct file_entry *one, const struct file_entry *other);

enum verdict {
    VERDICT_APPLY,
    VERDICT_IS_THERE,  /* home has that version already */
    VERDICT_DROP,      /* someone else has written the path, and this change adds no bytes */
    VERDICT_SET_ASIDE, /* someone else has written the path too, so both versions are kept */
};

/* `now` is the version at home. */
enum verdict change_judge(const struct change *change, const struct file_entry *now);

#endif
