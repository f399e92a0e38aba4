/* Makes MPI-IO work, or fail plainly, in a directory that the job's hosts have copies or mounts
 * of. */
#ifndef MUSTER_KEEPER_START_MPI_IO_H
#define MUSTER_KEEPER_START_MPI_IO_H

#include "keeper/start/program.h"

void mpi_io_prepare(struct local_job *job, struct local_program *program);

#endif
