/* A mapped job as messages: one description for all hosts, and a plan for each. */
#ifndef MUSTER_HNP_RUN_PLAN_H
#define MUSTER_HNP_RUN_PLAN_H

#include "hnp/run/job.h"

enum audience {
    AUDIENCE_OWN_RUN,
    AUDIENCE_OTHER_RUN, /* a keeper of another run: no job number and no variables */
    AUDIENCE_USER,      /* a display: no job name, inherited variables or other secrets */
};

/* The JSON of the job's MSG_JOB, and of one host's MSG_PLAN. The caller frees it. */
char *plan_describe(const struct job *job, enum audience audience);
char *plan_encode(const struct job *job, int host_index);

/* Sends the job's description, unless the keeper has had it. */
void plan_introduce(struct keeper_ref *keeper, const struct job *job);

/* Sends each host with living ranks its plan. The handler's owner is that `struct job_host`. */
void plan_send(struct job *job, reply_handler *handle);

#endif
