/* Has ranks preload the libraries of shims/, which are built into muster's own file. */
#ifndef MUSTER_KEEPER_START_SHIMS_H
#define MUSTER_KEEPER_START_SHIMS_H

#include "keeper/run/run_files.h"
#include "util/error.h"
#include "util/strv.h"

enum shim {
    SHIM_TUNNEL,
    SHIM_MPI_IO
};

/* Writes the library among the run's files, unless it is there, and adds it to LD_PRELOAD. */
int shim_preload(enum shim shim, struct run_files *files, struct strv *env, struct error *err);

#endif
