/* misbehave RANK HOW [CODE]: one rank strays after MPI_Init while the others head for a barrier.
 * HOW is abort, exit, crash, or wait (until the file "go" exists). */
#include <signal.h>

#include "tests/mpi/common.h"

static void stray(const char *how, int code)
{
    if (strcmp(how, "abort") == 0)
        MPI_Abort(MPI_COMM_WORLD, code);
    else if (strcmp(how, "exit") == 0)
        exit(code);
    else if (strcmp(how, "crash") == 0)
        raise(SIGKILL);
    else
        await_file("go");
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    require(argc >= 3, "usage");
    report("ready rank=%d", rank_in(MPI_COMM_WORLD));
    if (rank_in(MPI_COMM_WORLD) == number(argv[1]))
        stray(argv[2], argc > 3 ? number(argv[3]) : 0);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
