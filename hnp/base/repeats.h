/* Shows a warning that several ranks give once, and of its copies only what differs. Zeroed is
 * empty. */
#ifndef MUSTER_HNP_BASE_REPEATS_H
#define MUSTER_HNP_BASE_REPEATS_H

#include "transport/protocol/frame.h"
#include "util/alloc.h"
#include "util/table.h"

struct repeats {
    struct table by_topic;
    struct repeat **items;
    int count, remembered;
};

/* Counts `text` under `topic`, and writes what is to be shown of it now. */
void repeats_fold(struct repeats *repeats, const char *topic, const char *text, FILE *out);

/* Open MPI's warnings stand between two rules. Version 5 logs them, and 4 writes them among the
 * program's own stderr. Copies `output` with those folded. */
void repeats_filter(struct repeats *repeats, struct bytes output, bool is_logged, FILE *out);
bool repeats_may_fold(struct bytes output); /* a quick look, to spare the copy */

/* Prints a line for each that was repeated, with its other hosts, and frees all. */
void repeats_report(struct repeats *repeats, FILE *out);

#endif
