/* Symbolic links in a directory that is copied to another place. */
#ifndef MUSTER_SHIP_SCAN_LINKS_H
#define MUSTER_SHIP_SCAN_LINKS_H

#include "ship/archive/manifest.h"

/* If the link `source` leads out of the real path `root`, to a file or to a directory that does not
 * hold the link itself, returns that real path for the caller to free, and fills in its status.
 * Otherwise returns NULL. */
char *link_leads_out(const char *source, const char *root, struct stat *status);

/* Makes relative each link from the entry `first` on that leads into `root` by an absolute path.
 * `root` is listed as `path`. */
void links_make_relative(struct manifest *manifest, int first, const char *root, const char *path);

/* The path, within the user's directory, of the file that marks a link's target as one that a host
 * chose. The caller frees it. Only a target that might be followed gets one. */
char *listing_link_mark(const char *target);
bool listing_might_follow(const char *target);

bool link_is_from_host(const char *directory, const char *source); /* as those marks tell */

#endif
