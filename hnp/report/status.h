/* Prints what the HNP knows, for --status and --timeout: hosts, ranks, and who waits for what. */
#ifndef MUSTER_HNP_REPORT_STATUS_H
#define MUSTER_HNP_REPORT_STATUS_H

#include "hnp/exchange/exchange.h"

/* A standing cluster gives only a summary, unless `verbose`. */
void status_print(FILE *out, const struct requests *requests, const struct exchange *exchange,
                  bool verbose);
void status_print_one(FILE *out, const struct run *run,
                      const struct exchange *exchange); /* with its hosts */
void status_print_run(FILE *out, const struct run *run, const struct exchange *exchange);

/* One element of the "launchers" that muster-plan(5) describes. Unless `only` is NULL, the whole
 * status instead, with nothing but that run and its hosts. */
void status_print_json(FILE *out, const struct requests *requests, const struct exchange *exchange,
                       const struct run *only);

/* For --print-all-exitcodes. */
void status_print_exits(FILE *out, const struct job *job);

#endif
