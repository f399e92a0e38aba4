/* Stores the result files that a run's keepers send to the head as they end, each host's in a
 * directory of its own. A few hosts send at a time, and their files are written on threads. */
#ifndef MUSTER_HNP_FILES_COLLECTION_H
#define MUSTER_HNP_FILES_COLLECTION_H

#include "hnp/keepers/keeper_ref.h"

/* The run owns it. A zeroed collection has received nothing. */
struct collection {
    struct write_back **hosts; /* transfers under way, oldest first */
    int host_count;
    char *directory; /* once it is made */
    bool is_fresh;   /* muster chose the directory's name */
    int files, renamed;
    long long bytes, expected_mib;
    double since;
    bool has_failed; /* some results have stayed on their host */
};

/* Accepts a keeper's stream of results. Fails if the run collects none, or it has one open
 * already. */
int collection_take_open(struct collection *self, struct keeper_ref *keeper,
                         const struct packet *open, struct error *err);

/* With `is_aborting`, ends all transfers. Files that have not arrived stay on their hosts. */
void collection_advance(struct collection *self, struct keeper_set *keepers, bool is_aborting);

/* Whether the keeper has a transfer that is queued, or has made progress lately. */
bool collection_is_alive(const struct collection *self, const struct keeper_ref *keeper);

/* Call after keeper_ref_lose(). Unless the keeper ended `in_order`, tells the user where its
 * results may still lie. `was_ending` says whether it had been told to end before it was lost. */
void collection_drop_keeper(struct collection *self, struct keeper_ref *keeper, bool in_order,
                            bool was_ending);

/* Says where the results are, and frees all. */
void collection_report(struct collection *self, struct client_ref *client);

#endif
