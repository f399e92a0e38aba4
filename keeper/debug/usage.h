/* Looks in /proc at what a run's ranks use, each with the processes below it: for MSG_USAGE, and
 * under --report-usage about once a second. A run that wants neither has no meter. */
#ifndef MUSTER_KEEPER_DEBUG_USAGE_H
#define MUSTER_KEEPER_DEBUG_USAGE_H

#include <sys/resource.h>

#include "keeper/run/local_run.h"

struct usage_meter *usage_meter_create(struct local_run *run);
void usage_meter_free(struct usage_meter *meter); /* accepts NULL */

void usage_meter_take_request(struct usage_meter *meter, int id);

/* For --report-usage: call the first when a job starts, and the second when a rank is reaped. */
void usage_meter_watch(struct usage_meter *meter);
void usage_total_up(struct local_rank *rank, const struct rusage *used);

#endif
