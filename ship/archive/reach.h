/* Which of the head's paths outside the user's directory a mirror may take along. All paths are
 * real and absolute. */
#ifndef MUSTER_SHIP_ARCHIVE_REACH_H
#define MUSTER_SHIP_ARCHIVE_REACH_H

#include <stdbool.h>

/* Whether the directory holds far more than one job's files: it is or holds the home directory, or
 * is one for temporary files. */
bool reach_is_too_wide(const char *directory);

bool reach_allows_named(const char *path, bool is_directory); /* by an argument */
bool reach_allows_linked(const char *path, bool is_directory);

#endif
