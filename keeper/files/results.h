/* Sends the HNP the run's results: the files that ranks made or changed in the run's work
 * directory. They are not deleted from this host unless the HNP confirms that it has stored all of
 * them. */
#ifndef MUSTER_KEEPER_FILES_RESULTS_H
#define MUSTER_KEEPER_FILES_RESULTS_H

#include "keeper/run/local_run.h"

bool results_exist(struct run_files *files); /* also true if the directory cannot be read */

/* Opens the stream to the HNP. Call this once no process of the run is left. Returns NULL if there
 * is nothing to send. */
struct results *results_begin(struct local_run *run);
void results_free(struct results *self); /* accepts NULL */

bool results_are_settled(const struct results *self); /* the transfer is over, or has failed */

#endif
