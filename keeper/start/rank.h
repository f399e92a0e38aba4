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

/* `env` is added to the program's environment. Returns 0, with the keeper's ends of the rank's
 * descriptors in `fds` (-1 for those that it lacks), for the caller to close; or an exit status,
 * with `err` set. */
int rank_start(struct local_rank *rank, struct local_program *program, const struct strv *env,
               bool reads_stdin, int fds[RANK_FD_COUNT], struct error *err);

#endif
