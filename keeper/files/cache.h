/* This user's cache of shipped files on this host; muster-ship(7) has its layout.
 *
 * Each tree is built aside from hard links and then renamed, so any number of keepers, also of
 * hosts that share a home, may work at once. A lock on its manifest keeps a tree while it is in
 * use. */
#ifndef MUSTER_KEEPER_FILES_CACHE_H
#define MUSTER_KEEPER_FILES_CACHE_H

#include "ship/archive/manifest.h"

/* Finds the place, or takes the `chosen` one. Returns the cache's path, which the caller frees. */
char *cache_open(const char *chosen, struct error *err);

/* The caller frees both. A file's name in the cache stands for its content, mode and time. */
char *cache_object_path(const char *cache, const struct file_entry *entry);
char *cache_tree_path(const char *cache, const char *name);

/* Whether the file is still as it was when its hash was checked. */
bool cache_file_is_intact(const char *path, const struct file_entry *entry);

/* Locks a tree for use, and notes the time. Returns the lock's descriptor, or -1. */
int cache_hold_tree(const char *tree, bool is_new);

/* Removes trees that are not in use, the longest unused first, until no more than `limit` bytes
 * would be left with `coming` added; and files that no tree has. */
void cache_trim(const char *cache, long long limit, long long coming);

#endif
