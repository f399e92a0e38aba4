/* Counts the warnings that several ranks give alike, so that each is shown once. Zeroed is empty.
 */
#ifndef MUSTER_HNP_BASE_REPEATS_H
#define MUSTER_HNP_BASE_REPEATS_H

#include <stdbool.h>

#include "util/alloc.h"
#include "util/table.h"

struct repeats {
    struct table by_topic;
    struct repeat **items;
    int count;
};

/* Counts `text` under `topic`. Returns whether it is the first. */
bool repeats_add(struct repeats *repeats, const char *topic, const char *text);

/* Open MPI 4 writes its warnings to stderr, between two rules. Finds the first in `output` that is
 * a repeat, and counts those up to it. Its start is NULL if there is none. */
struct bytes repeats_find(struct repeats *repeats, struct bytes output);

/* Prints a line for each that was repeated, and frees all. */
void repeats_report(struct repeats *repeats, FILE *out);

#endif
