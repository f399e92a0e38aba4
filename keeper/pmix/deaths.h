/* --with-ft: tells this host's ranks of deaths, and has libpmix stop counting on the dead. */
#ifndef MUSTER_KEEPER_PMIX_DEATHS_H
#define MUSTER_KEEPER_PMIX_DEATHS_H

#include "keeper/pmix/library.h"
#include "keeper/run/local_run.h"

/* `paths` are the shared objects of a rank. */
int deaths_check_library(const struct strv *paths, struct error *err);

/* For a rank that has hung up unfinalized; `server` is the proxy's connection to libpmix for it.
 * No collective waits for the rank afterwards. */
void deaths_forget_rank(const struct pmix_library *library, const pmix_proc_t *rank, int server);

/* Takes a rank's stderr. `run` is its struct local_run. */
void deaths_read_backtrace(void *run, struct sender from, struct bytes lines);

void deaths_announce(const struct pmix_library *library, const struct death_message *death);

#endif
