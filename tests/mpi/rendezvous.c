/* rendezvous HOST: publishes a port, and spawns a client on HOST. The client parts from its parent
 * and finds it again by the published name alone. */
#include "tests/mpi/common.h"

static const char service[] = "oracle";

static void serve(const char *program, const char *host)
{
    char port[MPI_MAX_PORT_NAME];
    int answer = 42;

    MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Publish_name(service, MPI_INFO_NULL, port);
    MPI_Comm client = spawn_one(program, MPI_ARGV_NULL, host);
    MPI_Comm_disconnect(&client);

    MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &client);
    MPI_Unpublish_name(service, MPI_INFO_NULL, port);
    MPI_Send(&answer, 1, MPI_INT, 0, 0, client);
    MPI_Comm_disconnect(&client);
    MPI_Close_port(port);
}

static void ask(MPI_Comm parent)
{
    char port[MPI_MAX_PORT_NAME];
    MPI_Comm server;
    int answer;

    MPI_Comm_disconnect(&parent);
    MPI_Lookup_name(service, MPI_INFO_NULL, port);
    MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &server);
    MPI_Recv(&answer, 1, MPI_INT, 0, 0, server, MPI_STATUS_IGNORE);
    MPI_Comm_disconnect(&server);

    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    bool is_listed = MPI_Lookup_name(service, MPI_INFO_NULL, port) == MPI_SUCCESS;
    report("client answer=%d still_published=%d", answer, is_listed);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    if (parent_job() == MPI_COMM_NULL)
        serve(argv[0], argv[1]);
    else
        ask(parent_job());
    MPI_Finalize();
    return 0;
}
