/* stranger serve | ask: two programs, started apart, that meet through a published name. */
#include "tests/mpi/common.h"

#include <string.h>

int main(int argc, char **argv)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm other, both;
    int size, one = 1, sum;

    MPI_Init(&argc, &argv);
    bool serves = strcmp(argv[1], "serve") == 0;
    if (serves) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Publish_name("meeting", MPI_INFO_NULL, port);
        report("up");
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
    } else {
        MPI_Lookup_name("meeting", MPI_INFO_NULL, port);
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
    }
    MPI_Intercomm_merge(other, serves, &both);
    MPI_Comm_size(both, &size);
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, both);
    report("met size=%d sum=%d", size, sum);
    MPI_Comm_free(&both);
    MPI_Comm_disconnect(&other);
    MPI_Finalize();
    return 0;
}
