/* Prints a line and dies without flushing it. */
#include <signal.h>

#include "tests/mpi/common.h"

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    printf("last words\n");
    raise(SIGKILL);
}
