/* Shows a job's map in the forms that the user asked for, such as --display-map. */
#ifndef MUSTER_HNP_REPORT_DISPLAY_H
#define MUSTER_HNP_REPORT_DISPLAY_H

#include "hnp/run/job.h"

/* The first starts the displays, and the second goes on with them as far as the client keeps up.
 * It returns whether all is shown. */
void display_job(struct job *job);
bool display_more(struct job *job);

/* What the hosts remarked on as they started the job's ranks; each remark once in a run. */
void display_notes(const struct job *job);

/* Corrects what was shown of the job, if anything was: the host has not bound its ranks. */
void display_unbound(struct job *job, const struct host *host);

#endif
