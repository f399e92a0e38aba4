/* OMP_NUM_THREADS, by which a rank's environment says how many threads it will start. */
#ifndef MUSTER_MAPPER_POLICY_THREADS_H
#define MUSTER_MAPPER_POLICY_THREADS_H

#include "util/strv.h"

/* Returns 0 if the variable is unset, or is no count. `overrides` is a program's list of variables,
 * in which the last entry wins and a bare name unsets. */
int threads_in_environment(const struct strv *inherited, const struct strv *overrides);

/* Appends the variable to a program's list, unless `threads` is 0. */
void add_threads_variable(struct strv *overrides, int threads);

#endif
