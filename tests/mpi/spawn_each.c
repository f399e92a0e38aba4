/* spawn_each HOST...: at the same moment, rank R spawns a child by itself on the Rth host, or on
 * the last if there are fewer. */
#include "tests/mpi/common.h"

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm other = parent_job();
    int rank = rank_in(MPI_COMM_WORLD);

    if (other == MPI_COMM_NULL) {
        MPI_Barrier(MPI_COMM_WORLD);
        other = spawn_one(argv[0], MPI_ARGV_NULL, argv[rank + 1 < argc ? rank + 1 : argc - 1]);
    } else {
        report("child rank=%d", rank);
    }
    MPI_Comm_disconnect(&other);
    MPI_Finalize();
    return 0;
}
