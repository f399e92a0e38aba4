/* Turns a rank's spawn request and its info keys into a job. */
#ifndef MUSTER_HNP_LAUNCH_SPAWN_H
#define MUSTER_HNP_LAUNCH_SPAWN_H

#include "hnp/run/job.h"

/* The new job answers the asker, once, whatever becomes of it. */
void spawn_begin(struct job *parent, const struct message *request, struct asker asker);

/* Goes on with the spawn that waits for this file, if the run has one. As hnp_take_file(). */
void spawn_take_file(struct run *run, int id, const char *text, const struct error *err);

#endif
