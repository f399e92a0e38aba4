/* The life of a job, first or spawned: hosts, room, map, plans, end. Both kinds take this one path.
 */
#ifndef MUSTER_HNP_CORE_JOB_H
#define MUSTER_HNP_CORE_JOB_H

#include "hnp/core/state.h"

/* Adds an empty job to the run; the caller fills in the request, the programs and the claims. */
struct job *job_create(struct run *run);

/* Adds the job that the run's options describe, or fails the run. */
void job_begin_first(struct run *run);

/* May free the job. */
void job_advance(struct job *job, bool *queue_is_open);

/* The job cannot be started. A first job fails its run with `status`. A spawn is answered with an
 * error once whatever it started is gone, and the run goes on. */
void job_refuse(struct job *job, int status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

void job_kill(struct job *job, int grace_ms);

/* A mapped job that has not ended, or NULL. */
struct job *job_find(const struct run *run, int number);

struct node *job_node(const struct job *job, int rank);

#endif
