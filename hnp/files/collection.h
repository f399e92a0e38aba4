/* Stores the results that a run's keepers send home as they end, each host's in a directory of its
 * own. A few hosts send at a time, and their files are written on threads. */
#ifndef MUSTER_HNP_FILES_COLLECTION_H
#define MUSTER_HNP_FILES_COLLECTION_H

#include "hnp/keepers/keeper_ref.h"

/* Zeroed has had nothing. */
struct collection {
    struct write_back **hosts; /* those under way, in the order they asked */
    int host_count;
    char *directory; /* once it is made */
    bool is_fresh;   /* the user did not name it */
    int files, renamed;
    long long bytes, expected_mib;
    double since;
    bool has_failed; /* some have stayed on their host */
};

/* A keeper has opened the stream of its results. Fails if it should not have. */
int collection_take_open(struct collection *self, struct keeper_ref *keeper,
                         const struct packet *open, struct error *err);

/* With `is_aborting`, what has not come stays on its host. */
void collection_advance(struct collection *self, struct keeper_set *keepers, bool is_aborting);

/* Whether the keeper has results under way, and is still getting on with them. */
bool collection_is_alive(const struct collection *self, const struct keeper_ref *keeper);

/* For a keeper that has been lost. Unless it has ended `in_order`, says where its results may still
 * lie. */
void collection_drop_keeper(struct collection *self, struct keeper_ref *keeper, bool in_order,
                            bool was_ending);

/* Says where the results are, and frees all. */
void collection_report(struct collection *self, struct client_ref *client);

#endif
