/* Has ranks preload shims/tunnel.c, which is built into muster's own file. */
#ifndef MUSTER_KEEPER_START_SHIMS_H
#define MUSTER_KEEPER_START_SHIMS_H

#include "keeper/run/run_files.h"
#include "util/error.h"
#include "util/strv.h"

/* Writes the library among the run's files, unless it is there, and adds it to LD_PRELOAD. */
int shim_preload(struct run_files *files, struct strv *env, struct error *err);

#endif
