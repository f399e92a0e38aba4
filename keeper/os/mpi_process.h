/* Inspects, through /proc, an MPI process that is not connected to the keeper by PMI or PMIx. */
#ifndef MUSTER_KEEPER_OS_MPI_PROCESS_H
#define MUSTER_KEEPER_OS_MPI_PROCESS_H

#include <stdbool.h>
#include <sys/types.h>

bool mpi_process_has_library(pid_t pid); /* false if MPI is linked statically */

/* Whether the process has called MPI_Init, judged from its memory without stopping it. Also false
 * if the memory cannot be read, or MPI is linked statically. */
bool mpi_process_is_initialized(pid_t pid);

/* Stops a process that is about to be killed, and deletes its MPI library's files in /dev/shm. */
void mpi_process_halt(pid_t pid);

#endif
