/* Starts one rank's process: its pipes, its CPU binding, and the reason if it cannot start. */
#ifndef MUSTER_KEEPER_START_RANK_H
#define MUSTER_KEEPER_START_RANK_H

#include "keeper/start/program.h"

enum rank_fd {
    RANK_IN,
    RANK_OUT,
    RANK_ERR,
    RANK_PMI,
    RANK_FD_COUNT
};

/* `env` adds to the program's. Returns 0 and the keeper's ends, -1 where there is none; or an exit
 * status with the reason. */
int rank_start(struct local_rank *rank, struct local_program *program, const struct strv *env,
               bool reads_stdin, int fds[RANK_FD_COUNT], struct error *err);

#endif
