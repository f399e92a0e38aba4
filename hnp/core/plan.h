/* A mapped job as messages: one description for all hosts and a plan for each; and its displays. */
#ifndef MUSTER_HNP_CORE_PLAN_H
#define MUSTER_HNP_CORE_PLAN_H

#include "hnp/core/state.h"

enum audience {
    AUDIENCE_OWN_RUN,
    AUDIENCE_OTHER_RUN, /* gets no number, and no variables */
    AUDIENCE_USER,      /* gets neither the name nor an inherited variable: they are secrets */
};

/* The head of the job's MSG_JOB. The caller frees it. */
char *plan_describe(const struct job *job, enum audience audience);

/* Sends each host with living ranks its plan. */
void plan_send(struct job *job);

/* Shows what the run's options ask to see. */
void plan_display(struct job *job);

#endif
