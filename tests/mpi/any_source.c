/* Each rank works in a communicator of its own, then sends rank 0 a result that only its tag tells
 * apart from the others. All then meet in a barrier. */
#include "tests/mpi/common.h"

static void collect(int size)
{
    for (int tag = size - 1; tag > 0; tag--) {
        MPI_Status status;
        int value;

        MPI_Recv(&value, 1, MPI_INT, MPI_ANY_SOURCE, tag, MPI_COMM_WORLD, &status);
        report("received tag=%d source=%d value=%d", tag, status.MPI_SOURCE, value);
    }
}

int main(int argc, char **argv)
{
    MPI_Comm alone;
    int value;

    MPI_Init(&argc, &argv);
    int rank = rank_in(MPI_COMM_WORLD), mine = 100 + rank;
    MPI_Comm_split(MPI_COMM_WORLD, rank, 0, &alone);
    MPI_Sendrecv(&mine, 1, MPI_INT, 0, rank, &value, 1, MPI_INT, MPI_ANY_SOURCE, rank, alone,
                 MPI_STATUS_IGNORE);
    if (rank == 0)
        collect(size_of(MPI_COMM_WORLD));
    else
        MPI_Send(&value, 1, MPI_INT, 0, rank, MPI_COMM_WORLD);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Comm_free(&alone);
    MPI_Finalize();
    return 0;
}
