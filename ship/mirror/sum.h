/* A checksum of a set of entries that does not depend on their order. By it a host tells that its
 * copy of a directory is up to date, without being sent the list. */
#ifndef MUSTER_SHIP_MIRROR_SUM_H
#define MUSTER_SHIP_MIRROR_SUM_H

#include "ship/archive/manifest.h"

/* Leaves out the entries of TYPE_NONE. */
struct digest manifest_sum(const struct manifest *manifest);

/* Whether a copy of one entry would do for the other: content, mode and a file's time are equal. */
bool entry_equals(const struct file_entry *one, const struct file_entry *other);

#endif
