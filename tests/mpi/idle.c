/* idle FILE: talks to no other rank until the file exists. */
#include "tests/mpi/common.h"

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    report("idle rank=%d", rank_in(MPI_COMM_WORLD));
    await_file(argv[1]);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return 0;
}
