/* Serves a singleton: a program that was started without a launcher and has called MPI_Comm_spawn.
 * MPICH then runs muster as `mpiexec -pmi_args`, and Open MPI 5 as `prte --singleton`.
 *
 * muster starts an ordinary run of one rank on this machine. That rank, the stand-in, is another
 * muster process, which connects the program to the keeper and exits when the program does. */
#ifndef MUSTER_CLIENT_SINGLETON_H
#define MUSTER_CLIENT_SINGLETON_H

#include <stdbool.h>
#include <sys/types.h>

#include "util/error.h"
#include "util/strv.h"

#define STAND_IN_OPTION "--stand-in"

struct singleton {
    pid_t program;
    const char *job; /* the PMIx namespace that an Open MPI program has chosen, or NULL */
};

bool singleton_is_caller(int argc, char **argv);
/* Fills `arguments` with the command line of that run. It may fork, so call it before any thread
 * starts. Changes `argv`. */
int singleton_prepare(struct singleton *self, char **argv, struct strv *arguments,
                      struct error *err);
/* Sends the program SIGTERM if `status` is not 0, as it would otherwise wait for ever. */
void singleton_finish(const struct singleton *self, int status);

int stand_in_main(const char *protocol, const char *port, const char *program);

#endif
