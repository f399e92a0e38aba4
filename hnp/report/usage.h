/* --report-usage: what a run's ranks used, and the advice for ranks that have too few CPUs. */
#ifndef MUSTER_HNP_REPORT_USAGE_H
#define MUSTER_HNP_REPORT_USAGE_H

#include <stdio.h>

#include "hnp/run/run.h"

/* Prints the figures of the ranks that have exited, if there are any, and forgets them. */
void usage_report(struct run *run);

/* The ranks that have more busy threads than CPUs, and the worst of them. Zeroed is empty. */
struct crowding {
    int count;
    struct sender who;
    const struct host *host;
    int threads, cpus;
};

/* Does nothing for a rank with enough CPUs. */
void crowding_add(struct crowding *crowding, struct sender who, const struct host *host,
                  int threads, int cpus);
void crowding_print(FILE *out, const char *prefix,
                    const struct crowding *crowding); /* with the fix */

#endif
