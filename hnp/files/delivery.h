/* Gets one job's files onto its hosts before its ranks start: the --ship files that each host's
 * cache lacks, and then the preloads or what its copy of the user's directory lacks. Hosts that
 * lack the same files share a broadcast, and of those that share a folder only one is sent them.
 * The job owns its delivery. */
#ifndef MUSTER_HNP_FILES_DELIVERY_H
#define MUSTER_HNP_FILES_DELIVERY_H

#include "hnp/files/sources.h"
#include "hnp/keepers/keeper_ref.h"

/* Starts sending to `chosen`, a subset of `keepers`. Borrows `sources`, whose task must be done. */
struct delivery *delivery_create(struct keeper_set *keepers, const struct keeper_list *chosen,
                                 struct sources *sources, int job, struct error *err);
void delivery_free(struct delivery *self); /* accepts NULL */

/* Returns 1 once every host has its files, 0 until then, or -1 on failure. */
int delivery_advance(struct delivery *self, struct error *err);

bool delivery_is_too_large(
    const struct delivery *self); /* why it failed: see the listing's refusal */

/* Fails if the host's architecture is not that of the programs to ship. */
int delivery_check_host(const struct sources *sources, const struct host *host, struct error *err);
struct host *delivery_failed_host(const struct delivery *self); /* NULL unless one is at fault */

#endif
