/* This user's cache of shipped files on this host; muster-ship(7) has its layout. An object is one
 * cached file. A tree is a directory of hard links to objects, with all the files of a job.
 *
 * Any number of keepers may work at once, even on hosts that share a home directory. A tree is
 * whole while it has a folder of users, in which each that runs from it has a file. Whoever removes
 * that folder may change the tree: rmdir() is atomic even where locks do not reach other hosts. A
 * lock on a tree's manifest file keeps the tree from being removed while it is in use. */
#ifndef MUSTER_KEEPER_FILES_CACHE_H
#define MUSTER_KEEPER_FILES_CACHE_H

#include "ship/archive/manifest.h"
#include "util/strv.h"

#define SIZE_FILE "size"
#define DRAFT_STEM "draft." /* among the trees or copies: see sharing.h */

/* Creates the cache if need be: below `chosen`, or for NULL in the first usable default directory.
 * Returns the cache's path, which the caller frees, or NULL. */
char *cache_open(const char *chosen, struct error *err);

/* The same for the copies of the user's directories (kept_copy.h). Without `run_dir` it prefers a
 * place on a local disk, and among those the one `chosen` for shipped files. */
char *cache_open_for_copies(const char *run_dir, const char *chosen, struct error *err);

/* Whether it is on a disk of this host's, or in its memory. Other file systems may go on showing a
 * file after another host has replaced it. */
bool cache_is_local(const char *cache);

/* The files of a copy's directory, besides its root and its index, which is named as a manifest. */
#define BUSY_MARK "busy"        /* it may hold results that have not come home */
#define GIVEN_AWAY_MARK "given" /* to processes that outlived their run */
#define COPY_HEADING "muster copy 1 "

long long cache_copy_bytes(const char *copy); /* as its index states */
bool cache_copy_is_idle(const char *copy);    /* it has neither mark */

/* The caller frees both paths. An object's name consists of its hash, mode and mtime. */
char *cache_object_path(const char *cache, const struct file_entry *entry);
char *cache_tree_path(const char *cache, const char *name);

/* Adds the paths of the whole trees whose names begin with `family`, the last used first. */
void cache_list_family(const char *cache, const char *family, struct strv *paths);

/* Reads the encoded manifest of a tree, or the list of a copy. The caller frees it. */
struct bytes cache_read_list(const char *folder, const char *name);

/* Trimming looks at every object, unless the cache is known to be small enough. The first adds to
 * what is known, and the second has the next trim count them anew. */
void cache_note_objects(const char *cache, long long bytes);
void cache_forget_size(const char *cache);

/* Whether the file has the entry's size, mtime and permission bits. Its content is not read. */
bool cache_file_is_intact(const char *path, const struct file_entry *entry);

/* Takes a shared lock on a tree, and marks it as just used. `is_new` creates its manifest file.
 * Returns that file's descriptor, which holds the lock until the caller closes it, or -1. */
int cache_hold_tree(const char *tree, bool is_new);

/* Removes unlocked trees and idle copies, least recently used first, until `coming` more bytes
 * would fit within `limit`. Also removes abandoned unfinished trees, and in time the objects
 * that no tree links to. */
void cache_trim(const char *cache, long long limit, long long coming);

/* Trims the cache, and further if its disk is full. `option` is the one that names another place.
 */
int cache_make_room(const char *cache, long long limit, long long coming, const char *option,
                    struct error *err);

#endif
