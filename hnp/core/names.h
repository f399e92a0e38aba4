/* Published names and the lookups that wait for them. One table serves all runs; a name lasts
 * until it is unpublished or its run ends, and a run sees its own before another's. */
#ifndef MUSTER_HNP_CORE_NAMES_H
#define MUSTER_HNP_CORE_NAMES_H

#include "hnp/core/state.h"

struct name {
    TAILQ_ENTRY(name) siblings;
    char *key, *value;
    struct run *run;
    char *job; /* its name, since the job may end first */
    int rank;
    bool once, was_read;
};

struct lookup {
    TAILQ_ENTRY(lookup) siblings;
    struct asker asker;
    int job, rank; /* in the asker's run */
    struct strv keys;
    double since, deadline;
};

void names_publish(struct job *job, int rank, const struct publish_message *request,
                   struct asker asker);
void names_lookup(struct job *job, int rank, const struct keys_message *request,
                  struct asker asker);
void names_unpublish(struct job *job, int rank, const struct keys_message *request,
                     struct asker asker);
void names_drop_run(struct run *run);

void lookups_expire(struct run *run);
void lookups_rank_gone(struct job *job, int rank);
void lookups_drop_post(struct post *post);

#endif
