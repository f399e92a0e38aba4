/* The part of --status that lists the records of detached runs, oldest first. */
#ifndef MUSTER_CLIENT_DETACHED_H
#define MUSTER_CLIENT_DETACHED_H

#include <stdbool.h>
#include <stdio.h>

/* `cluster` is NULL for those of any cluster, and of none. */
void detached_print(FILE *out, const char *cluster, bool shows_all);
void detached_print_json(FILE *out, const char *cluster);

#endif
