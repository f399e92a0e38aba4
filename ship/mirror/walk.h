/* Finds the files of a listing: all in the directory that is not ignored, and those elsewhere that
 * the arguments name. Entries have the head's paths, without the leading slash. */
#ifndef MUSTER_SHIP_MIRROR_WALK_H
#define MUSTER_SHIP_MIRROR_WALK_H

#include "ship/mirror/listing.h"

/* `cwd` is the directory as the user spells it. The listing must have begun, and have its rules. */
int listing_fill(struct listing *self, const struct job_program *programs, int count,
                 const struct bundle *shipped, const char *cwd, struct error *err);

#endif
