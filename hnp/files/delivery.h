/* Gets one job's files onto its hosts before their plans: the run's preloads to each keeper that is
 * new, and of the shipped tree what each host's cache lacks. Hosts that lack the same files
 * share a broadcast. */
#ifndef MUSTER_HNP_FILES_DELIVERY_H
#define MUSTER_HNP_FILES_DELIVERY_H

#include "hnp/files/sources.h"
#include "hnp/keepers/keeper_ref.h"

/* Sends to `chosen`, which are of `keepers`. Borrows `sources`, whose scan must be over. */
struct delivery *delivery_create(struct keeper_set *keepers, const struct keeper_list *chosen,
                                 const struct sources *sources, int job, struct error *err);
void delivery_free(struct delivery *self); /* accepts NULL */

/* Returns 1 once all is there, 0 until then, or -1. */
int delivery_advance(struct delivery *self, struct error *err);

/* Whether the host could run what is to be shipped. */
int delivery_check_host(const struct sources *sources, const struct host *host, struct error *err);

#endif
