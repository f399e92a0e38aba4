/* Shows a job's map in the forms that the user asked for, such as --display-map. */
#ifndef MUSTER_HNP_REPORT_DISPLAY_H
#define MUSTER_HNP_REPORT_DISPLAY_H

#include "hnp/run/job.h"

void display_job(struct job *job);

/* What the hosts remarked on as they started the job's ranks; each remark once in a run. */
void display_notes(const struct job *job);

/* Corrects what was shown of the job, if anything was: the host has not bound its ranks. */
void display_unbound(struct job *job, const struct host *host);

#endif
