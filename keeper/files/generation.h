/* Makes one generation of the changes in a copy (ship/mirror/change.h), and writes it to a
 * descriptor, compressed.
 *
 * While ranks run, they may be in the middle of replacing a checkpoint. So a generation deletes or
 * replaces something only if it also has all that was written before. Otherwise it holds those
 * changes back, and has only what adds. */
#ifndef MUSTER_KEEPER_FILES_GENERATION_H
#define MUSTER_KEEPER_FILES_GENERATION_H

#include <stdatomic.h>

#include "keeper/files/copy.h"

/* Set the first group of fields, and zero the rest. */
struct generation {
    struct copy *copy;
    int fd;            /* a pipe if `is_final`; otherwise a file, which may be begun anew */
    bool is_final;     /* no process is left that could write */
    bool is_patient;   /* it holds back what was replaced a moment ago, since more may follow */
    bool skips_scan;   /* nothing can have changed */
    bool is_forced;    /* it is written even if it has no changes */
    struct strv trees; /* links into these shipped trees are muster's own */

    atomic_bool is_cancelled;
    atomic_int mebibytes; /* an estimate of its size, once that is known */

    int result;
    struct error err;
    bool is_written;
    bool has_held;                      /* some changes were left for a later generation */
    double scan_seconds, check_seconds; /* CPU time, for finding changes and for comparing files */
    struct manifest changes;
    struct change_outcome *outcomes; /* one for each of those */
};

void generation_make(struct generation *self);   /* waits for the disk and the pipe */
void generation_commit(struct generation *self); /* notes in the index that it is home */
void generation_clear(struct generation *self);

#endif
