/* Sends an encoded manifest to a host that has an earlier one, at the cost of what differs.
 *
 * Both are cut into parts of about a hundred entries, after paths that their hash picks, so a new
 * entry moves no other cut. The host sends a sum of each of its parts. In the patch, a reference
 * stands for each part that the host has. A whole packed manifest is a patch too. The caller frees
 * each result's `start`. */
#ifndef MUSTER_SHIP_ARCHIVE_LIST_PATCH_H
#define MUSTER_SHIP_ARCHIVE_LIST_PATCH_H

#include "transport/protocol/frame.h"

struct bytes list_sums(struct bytes earlier);
struct bytes list_patch(struct bytes packed, struct bytes sums);

/* Returns the encoded manifest, whose `start` is NULL if the patch is invalid. */
struct bytes list_unpack(struct bytes patch, struct bytes earlier);

#endif
