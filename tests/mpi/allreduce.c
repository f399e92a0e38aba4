/* Reports what a rank learns from the launcher, and that it can reach the others. */
#include "tests/mpi/common.h"

int main(int argc, char **argv)
{
    MPI_Comm node;

    MPI_Init(&argc, &argv);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
    int sum = sum_of_ranks(MPI_COMM_WORLD);
    report("rank rank=%d size=%d sum=%d local_rank=%d local_size=%d app=%d universe=%d",
           rank_in(MPI_COMM_WORLD), size_of(MPI_COMM_WORLD), sum, rank_in(node), size_of(node),
           world_attribute(MPI_APPNUM), world_attribute(MPI_UNIVERSE_SIZE));
    MPI_Comm_free(&node);
    MPI_Finalize();
    return 0;
}
