/* Shows a job's map in the forms that the user asked for, such as --display-map. */
#ifndef MUSTER_HNP_REPORT_DISPLAY_H
#define MUSTER_HNP_REPORT_DISPLAY_H

#include "hnp/run/job.h"

void display_job(struct job *job);

#endif
