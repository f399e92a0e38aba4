/* Prints lines and dies without flushing them; given an argument, before MPI_Init. */
#include <signal.h>

#include "tests/mpi/common.h"

int main(int argc, char **argv)
{
    printf("first words\n");
    if (argc > 1)
        raise(SIGKILL);
    MPI_Init(&argc, &argv);
    printf("last words\n");
    raise(SIGKILL);
}
