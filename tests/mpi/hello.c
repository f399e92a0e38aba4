/* hello [SECONDS]: the shortest MPI program. With SECONDS, it waits and never calls MPI_Init. */
#include "tests/mpi/common.h"

int main(int argc, char **argv)
{
    if (argc > 1)
        return (int)sleep((unsigned)number(argv[1]));
    MPI_Init(&argc, &argv);
    report("hello size=%d secret=%d", size_of(MPI_COMM_WORLD), getenv("SECRET") != NULL);
    return MPI_Finalize();
}
