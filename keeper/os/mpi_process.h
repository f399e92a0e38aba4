/* Tells from outside whether a process has called MPI_Init, without stopping it. */
#ifndef MUSTER_KEEPER_OS_MPI_PROCESS_H
#define MUSTER_KEEPER_OS_MPI_PROCESS_H

#include <stdbool.h>
#include <sys/types.h>

/* False also if its memory cannot be read, or its MPI is linked statically. */
bool mpi_process_has_begun(pid_t pid);

#endif
