/* Starts one rank's process: its pipes, its CPU binding, and the reason if it cannot start. */
#ifndef MUSTER_KEEPER_START_RANK_H
#define MUSTER_KEEPER_START_RANK_H

#include "keeper/start/program.h"

/* The keeper's ends. -1 where there is none. */
struct rank_pipes {
    int in, out, err, pmi;
};

/* `env` adds to the program's. Returns 0, or an exit status with the reason. */
int rank_start(struct local_rank *rank, const struct local_program *program, const struct strv *env,
               bool reads_stdin, struct rank_pipes *pipes, struct error *err);

#endif
