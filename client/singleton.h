/* Serves a program that was started without a launcher and has called MPI_Comm_spawn. MPICH then
 * runs `mpiexec -pmi_args`, and Open MPI 5 `prte --singleton`.
 *
 * That becomes an ordinary run of one rank on this machine. The rank is a stand-in: another muster,
 * which passes the program's requests to its keeper and exits when the program does. */
#ifndef MUSTER_CLIENT_SINGLETON_H
#define MUSTER_CLIENT_SINGLETON_H

#include <stdbool.h>
#include <sys/types.h>

#include "util/error.h"
#include "util/strv.h"

#define STAND_IN_OPTION "--stand-in"

struct singleton {
    pid_t program;
    const char *job; /* the name that an Open MPI program has chosen; else NULL */
};

bool singleton_is_caller(int argc, char **argv);
/* Fills in the arguments of the run. Must come before any thread starts; changes `argv`. */
int singleton_prepare(struct singleton *self, char **argv, struct strv *arguments,
                      struct error *err);
/* After a failure the program would wait for ever, so this ends it. */
void singleton_finish(const struct singleton *self, int status);

int stand_in_main(const char *protocol, const char *port, const char *program);

#endif
