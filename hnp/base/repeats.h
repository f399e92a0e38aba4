/* Folds a warning that several ranks print: the first copy is shown in full, and of later copies
 * only the lines that differ. A zeroed struct is empty. */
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

/* Counts `text` as a copy of the warning `topic`, and writes to `out` what the user should see. */
void repeats_fold(struct repeats *repeats, const char *topic, const char *text, FILE *out);

/* Copies `output` to `out`, folding Open MPI's warnings, which stand between two lines of dashes.
 * Version 5 logs them through PMIx (`is_logged`); 4 mixes them with the program's stderr. */
void repeats_filter(struct repeats *repeats, struct bytes output, bool is_logged, FILE *out);
bool repeats_may_fold(struct bytes output); /* false if repeats_filter() would change nothing */

/* Prints a summary line for each warning that was repeated, and frees all. */
void repeats_report(struct repeats *repeats, FILE *out);

#endif
