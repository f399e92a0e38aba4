/* Shows the ranks copies on this host at the paths that their originals have on the head, in a
 * mount namespace that the keeper enters. The host's own files at that path are hidden, and stay as
 * they are. */
#ifndef MUSTER_KEEPER_FILES_VIEW_H
#define MUSTER_KEEPER_FILES_VIEW_H

#include "keeper/run/local_run.h"

bool view_enter(struct local_run *run); /* false where the host forbids it; safe to repeat */

/* Shows `folder` at both of the directory's paths, if the host allows it. `stage` is an empty
 * directory for its own use. Sets `path` and `is_moved` in `run->directory`. */
void view_show(struct local_run *run, const char *folder, const char *stage);
void view_hide(struct local_run *run);

/* Shows what the shipped tree at `root` has for the head's path `place` at that path. Returns false
 * if the host does not allow it, or if it has files there that are the system's, or any without
 * `may_hide`. */
bool view_show_place(struct local_run *run, const char *root, const char *place, bool may_hide);
void view_hide_places(struct local_run *run);

void view_protect(struct local_run *run, const char *folder); /* makes it read-only for root too */

#endif
