/* Writes the lists of shipped folders that go in PATH, LD_LIBRARY_PATH and their like. Both
 * functions make links in the run's temporary directory, and return a text for the caller to free.
 */
#ifndef MUSTER_KEEPER_FILES_SEARCH_PATHS_H
#define MUSTER_KEEPER_FILES_SEARCH_PATHS_H

#include "keeper/run/local_run.h"

/* A path that has a separator in its name is replaced by a link. */
char *search_path_join(struct run_files *files, const struct strv *paths);

/* For LD_LIBRARY_PATH: respells the folders below `root` so that the host's own tools, in /usr and
 * the like, do not find them, and all other programs do. */
char *search_path_hide(const struct local_run *run, const char *root, const char *list);

#endif
