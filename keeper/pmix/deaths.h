/* Has libpmix stop counting on dead ranks, and under --with-ft tells this host's ranks of them. */
#ifndef MUSTER_KEEPER_PMIX_DEATHS_H
#define MUSTER_KEEPER_PMIX_DEATHS_H

#include "keeper/pmix/library.h"
#include "keeper/run/local_run.h"

/* For a rank that has hung up unfinalized; `server` is the proxy's connection to libpmix for it.
 * The library first catches up, and then takes the hang-up. If it took two in one turn, both could
 * complete the same connect, and it would use freed memory. */
void deaths_pass_hang_up(const struct pmix_library *library, int server);

/* The same for --with-ft: no later collective waits for the rank either. */
void deaths_forget_rank(const struct pmix_library *library, const pmix_proc_t *rank, int server);

/* Takes a rank's stderr. `run` is its struct local_run. */
void deaths_read_backtrace(void *run, struct sender from, struct bytes lines);

void deaths_announce(const struct pmix_library *library, const struct death_message *death);

#endif
