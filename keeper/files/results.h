/* Sends home what the ranks have written in the run's own directory. Until the HNP has stored all
 * of it, the run's files keep it. */
#ifndef MUSTER_KEEPER_FILES_RESULTS_H
#define MUSTER_KEEPER_FILES_RESULTS_H

#include "keeper/run/local_run.h"

bool results_exist(struct run_files *files); /* also if that cannot be told */

/* Call it once no process of the run is left. Returns NULL if there is nothing to send. */
struct results *results_begin(struct local_run *run);
void results_free(struct results *self); /* accepts NULL */

bool results_are_settled(const struct results *self); /* for better or worse */

#endif
