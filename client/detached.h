/* The part of --status that lists the records of detached runs, oldest first. */
#ifndef MUSTER_CLIENT_DETACHED_H
#define MUSTER_CLIENT_DETACHED_H

#include <stdbool.h>
#include <stdio.h>

/* Both list the runs of `cluster`, or all runs if it is NULL. Without `shows_all`, older runs that
 * are over are only counted. */
void detached_print(FILE *out, const char *cluster, bool shows_all);
void detached_print_json(FILE *out, const char *cluster);

#endif
