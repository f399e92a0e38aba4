/* Takes the generations of changes that a run's keepers send home, and has a thread apply them
 * (ship/mirror/merge.h). A few hosts send at a time. A generation whose keeper is lost before it is
 * whole is never applied. */
#ifndef MUSTER_HNP_FILES_COLLECTION_H
#define MUSTER_HNP_FILES_COLLECTION_H

#include "hnp/base/pace.h"
#include "hnp/files/sources.h"
#include "hnp/keepers/keeper_ref.h"

/* The run owns it. To begin, set the first group of fields, and zero the rest. */
struct collection {
    struct keeper_set *keepers;
    struct run_mirror *mirror;
    const char *run_id;

    struct incoming_generation **incoming; /* oldest first */
    int incoming_count;
    struct pace pace;
    struct storing *storing; /* NULL until something comes */
    char *in_place_host;     /* one whose ranks write in the user's directory itself; or NULL */
    bool has_news;           /* something has been applied since conflicts were last settled */
    long long bytes, expected_mib;
    double since;
    bool has_failed; /* some results have stayed on their host */
    bool has_conflict;
};

/* Accepts a keeper's generation. Fails if the run wants none. */
int collection_take_open(struct collection *self, struct keeper_ref *keeper,
                         const struct packet *open, struct error *err);

void collection_note_in_place(struct collection *self, const struct host *host);

/* With `is_aborting`, ends all transfers. Files that have not arrived stay on their hosts. */
void collection_advance(struct collection *self, bool is_aborting);

/* Call when an attempt or the run is over, until it returns true. Reports the paths that two hosts
 * have written, or that the user has edited meanwhile. */
bool collection_settle(struct collection *self);

/* Whether the keeper has a transfer that is queued, or has made progress lately. */
bool collection_is_alive(const struct collection *self, const struct keeper_ref *keeper);

/* Call after keeper_ref_lose(). Tells the user where its results may still lie. `was_ending` says
 * whether it had been told to end before it was lost. */
void collection_drop_keeper(struct collection *self, struct keeper_ref *keeper, bool was_ending);

/* Says where the results are, and frees all. */
void collection_report(struct collection *self);

#endif
