/* For --check: finds the programs and MPI libraries that are not the same file on all hosts. */
#ifndef MUSTER_HNP_REPORT_DIFFERENCES_H
#define MUSTER_HNP_REPORT_DIFFERENCES_H

#include <stdio.h>

#include "hnp/hosts/host.h"

/* Zeroed is empty. It borrows the hosts and their replies. */
struct differences {
    struct subject *subjects;
    int count;
};

/* Records a host's reply to MSG_CHECK. With `is_reference` the host is the head and runs no rank:
 * it only shows which files the user's own shell would run. */
void differences_note(struct differences *differences, const struct host *host, bool is_reference,
                      const struct check_reply *checked);

/* Prints each difference with its fix, and frees them. Returns whether there was any. */
bool differences_print(FILE *out, struct differences *differences);

#endif
