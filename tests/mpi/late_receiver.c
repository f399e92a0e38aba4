/* Rank 0 enters MPI_Finalize with a large buffered send pending. The last rank receives it only
 * after that. */
#include "tests/mpi/common.h"

enum {
    COUNT = 1 << 20
};

static int message[COUNT];
static char buffer[sizeof message + MPI_BSEND_OVERHEAD];

static void send_and_leave(int receiver)
{
    for (int i = 0; i < COUNT; i++)
        message[i] = i;
    MPI_Buffer_attach(buffer, sizeof buffer);
    MPI_Bsend(message, COUNT, MPI_INT, receiver, 0, MPI_COMM_WORLD);

    FILE *sign = fopen("sent", "w");
    require(sign != NULL && fclose(sign) == 0, "cannot make a file");
}

static void receive_late(void)
{
    await_file("sent");
    usleep(500 * 1000); /* nothing shows when the sender is inside MPI_Finalize */
    MPI_Recv(message, COUNT, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < COUNT; i++)
        require(message[i] == i, "the message's contents");
    report("received count=%d", COUNT);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank = rank_in(MPI_COMM_WORLD), last = size_of(MPI_COMM_WORLD) - 1;
    if (rank == 0)
        send_and_leave(last);
    else if (rank == last)
        receive_late();
    MPI_Finalize();
    return 0;
}
