/* Hangs on purpose, with three ranks or more: rank 2 waits for a message that nobody sends.
 * muster-debug(7) shows how to find that out. */
#include <mpi.h>
#include <stdio.h>

static void exchange_halo(void)
{
    double halo;

    MPI_Recv(&halo, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void step(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    int rank;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    puts("up");
    if (rank == 2)
        exchange_halo();
    step();
    MPI_Finalize();
    return 0;
}
