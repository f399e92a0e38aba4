/* Names that ranks publish, as with MPI_Publish_name, and the lookups that wait for them. One lasts
 * until it is unpublished or its run ends, and a run sees its own before another's. */
#ifndef MUSTER_HNP_EXCHANGE_NAMES_H
#define MUSTER_HNP_EXCHANGE_NAMES_H

#include "hnp/run/job.h"

struct lookup {
    TAILQ_ENTRY(lookup) siblings;
    struct asker asker;
    const struct run *run;
    int job, rank;
    struct strv keys;
    double since, deadline;
};

/* Owns the lists, which serve all runs. */
struct names {
    TAILQ_HEAD(, name) published;
    TAILQ_HEAD(, lookup) lookups;
    TAILQ_HEAD(, closed_port) closed_ports;
};

void names_init(struct names *names);

/* Each takes a request of one of the job's ranks. */
void names_publish(struct names *names, const struct job *job, const struct message *message,
                   struct asker asker);
void names_lookup(struct names *names, struct job *job, const struct message *message,
                  struct asker asker);
void names_unpublish(struct names *names, const struct job *job, const struct message *message,
                     struct asker asker);

void names_expire(struct names *names, const struct run *run); /* its lookups that are due */

/* Tells a direct run, once, that a name which it has long waited for cannot come from outside. */
void names_explain_waits(const struct names *names, struct run *run);

/* For Open MPI's children, once a rank on either side of their spawn is lost. The names that the
 * two sides swap begin with the parent's port. Any wait for one, now or later, shows that they have
 * not finished meeting: the children are ended, and the parent gets an error or is ended too. Safe
 * to repeat. */
void names_close_port(struct names *names, struct job *children);

void names_rank_gone(struct names *names, const struct job *job, int rank);
void names_drop_keeper(struct names *names, const struct keeper_ref *keeper);
void names_drop_run(struct names *names, const struct run *run);

#endif
