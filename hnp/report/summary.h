/* A standing cluster's --status: one table of its hosts, and one of its runs. */
#ifndef MUSTER_HNP_REPORT_SUMMARY_H
#define MUSTER_HNP_REPORT_SUMMARY_H

#include "hnp/run/request.h"

void summary_print(FILE *out, const struct requests *requests);

#endif
