/* --check: a table of the hosts, then each problem found with its fix. */
#ifndef MUSTER_HNP_REPORT_CHECK_H
#define MUSTER_HNP_REPORT_CHECK_H

#include <stdio.h>

#include "hnp/core/state.h"

/* Reads the run's claims and their posts' probes. Returns the exit status. */
int check_print(FILE *out, const struct run *run);

#endif
