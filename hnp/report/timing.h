/* --timing: where a run spent its time, and what it sent. */
#ifndef MUSTER_HNP_REPORT_TIMING_H
#define MUSTER_HNP_REPORT_TIMING_H

#include "hnp/run/run.h"

void timing_report(struct run *run);

#endif
