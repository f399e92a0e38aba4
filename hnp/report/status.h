/* What the HNP knows, for --status and --timeout: hosts, ranks, and who is waiting for what. */
#ifndef MUSTER_HNP_REPORT_STATUS_H
#define MUSTER_HNP_REPORT_STATUS_H

#include <stdio.h>

#include "hnp/core/state.h"

void status_print(FILE *out, struct head *head);
void status_print_run(FILE *out, const struct run *run);

/* One element of the "launchers" that muster-plan(5) describes. */
void status_print_json(FILE *out, struct head *head);

/* For --print-all-exitcodes. */
void status_print_exits(FILE *out, const struct job *job);

#endif
