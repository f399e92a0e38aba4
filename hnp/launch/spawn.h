/* Turns a rank's spawn request and its info keys into a job. */
#ifndef MUSTER_HNP_LAUNCH_SPAWN_H
#define MUSTER_HNP_LAUNCH_SPAWN_H

#include "hnp/run/job.h"

/* The new job answers the asker, once, whatever becomes of it. */
void spawn_begin(struct job *parent, const struct message *request, struct asker asker);

/* Call in each turn while the job's spec is `reading` a file. Completes the spec once it is
 * read. */
void spawn_advance(struct job *job);

#endif
