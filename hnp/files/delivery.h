/* Gets one job's files onto its hosts before their plans: the run's preloads to each keeper that is
 * new, and of the shipped tree what each host's cache lacks. Hosts that lack the same share a feed.
 */
#ifndef MUSTER_HNP_FILES_DELIVERY_H
#define MUSTER_HNP_FILES_DELIVERY_H

#include "hnp/files/sources.h"
#include "hnp/keepers/keeper_ref.h"

/* Borrows `sources`, which must be known. */
struct delivery *delivery_create(struct keeper_set *keepers, const struct sources *sources,
                                 int job);
int delivery_add_host(struct delivery *self, struct keeper_ref *keeper, struct error *err);

/* A keeper that is left with part of the preloads is ended. Accepts NULL. */
void delivery_free(struct delivery *self);

void delivery_drop_keeper(struct delivery *self, const struct keeper_ref *keeper);

/* Returns 1 once all is there, 0 until then, or -1. */
int delivery_advance(struct delivery *self, struct error *err);

/* Takes a MSG_REPLY or MSG_STORED, and returns whether it was for this delivery. */
bool delivery_take(struct delivery *self, struct keeper_ref *keeper, const struct message *message);

/* Whether the host could run what is to be shipped. */
int delivery_check_host(const struct sources *sources, const struct host *host, struct error *err);

#endif
