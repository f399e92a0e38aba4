/* Names that ranks publish, as with MPI_Publish_name, and the lookups that wait for them. A name
 * lasts until it is unpublished or its run ends. A lookup prefers its own run's names to
 * others'. */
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

/* Each handles a request from one of the job's ranks, and answers `asker` now or later. */
void names_publish(struct names *names, const struct job *job, const struct message *message,
                   struct asker asker);
void names_lookup(struct names *names, struct job *job, const struct message *message,
                  struct asker asker);
void names_unpublish(struct names *names, const struct job *job, const struct message *message,
                     struct asker asker);

void names_expire(struct names *names, const struct run *run); /* times out the run's lookups */

/* In a direct run whose lookup has waited long, tells the user once that other runs are not
 * visible. */
void names_explain_waits(const struct names *names, struct run *run);

/* Call for a job that Open MPI spawned, when a rank of it or its parent is lost. While they
 * connect, the two sides exchange names that begin with the parent's port. A wait for such a name,
 * now or later, could never end: so the children are killed, and the parent gets an error or is
 * killed too. Safe to repeat. */
void names_close_port(struct names *names, struct job *children);

void names_rank_gone(struct names *names, const struct job *job, int rank);
void names_drop_keeper(struct names *names, const struct keeper_ref *keeper);
void names_drop_run(struct names *names, const struct run *run);

#endif
