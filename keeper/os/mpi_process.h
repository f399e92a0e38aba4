/* An MPI process that does not talk to us, as /proc shows it. */
#ifndef MUSTER_KEEPER_OS_MPI_PROCESS_H
#define MUSTER_KEEPER_OS_MPI_PROCESS_H

#include <stdbool.h>
#include <sys/types.h>

/* Whether it has called MPI_Init; it is not stopped for that. False also if its memory cannot be
 * read, or its MPI is linked statically. */
bool mpi_process_is_initialized(pid_t pid);

/* For one that is about to be killed: stops it, and deletes its library's files in /dev/shm. */
void mpi_process_halt(pid_t pid);

#endif
