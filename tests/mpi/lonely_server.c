/* Accepts on a port that nobody will connect to. Open MPI does so by waiting on a name.
 * Given a port, connects to that instead. */
#include "tests/mpi/common.h"

int main(int argc, char **argv)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm client;

    MPI_Init(&argc, &argv);
    if (argc > 1)
        MPI_Comm_connect(argv[1], MPI_INFO_NULL, 0, MPI_COMM_SELF, &client);
    MPI_Open_port(MPI_INFO_NULL, port);
    report("accepting port=%s", port);
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &client);
    require(false, "someone connected");
    return 1;
}
