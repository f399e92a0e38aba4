/* Keeps libpmix's collectives from waiting for dead ranks, and under --with-ft notifies this host's
 * surviving ranks of each death. */
#ifndef MUSTER_KEEPER_PMIX_DEATHS_H
#define MUSTER_KEEPER_PMIX_DEATHS_H

#include "keeper/pmix/library.h"
#include "keeper/run/local_run.h"

/* Passes on to libpmix that a rank has closed its socket without finalizing. `server` is the
 * proxy's connection to libpmix for that rank. Blocks until libpmix has finished its earlier work
 * and then handled the close. If libpmix handled two closes in one iteration of its loop, both
 * could complete the same PMIx_Connect, and it would use freed memory. */
void deaths_pass_hang_up(const struct pmix_library *library, int server);

/* For --with-ft: does the same, and deregisters the rank so that no later collective waits for
 * it. */
void deaths_forget_rank(const struct pmix_library *library, const pmix_proc_t *rank, int server);

/* A stderr_listener, with `run` a struct local_run. Reports a rank as finalized if its stderr has a
 * backtrace from inside MPI_Finalize. */
void deaths_read_backtrace(void *run, struct sender from, struct bytes lines);

void deaths_announce(const struct pmix_library *library, const struct death_message *death);

#endif
