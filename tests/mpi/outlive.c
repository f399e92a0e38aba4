/* outlive WHAT: what the survivors do under --with-ft, once the last rank has killed itself.
 *
 *   receive      rank 0 awaits a message from it, so only the launcher can tell of the death
 *   fail         as receive, and then rank 0 exits with 3
 *   replace      they shrink, and spawn one rank into the slot that has come free
 *   disconnect   it is a child's, and its parents and siblings disconnect
 *   stillborn    it is a child's, which dies before MPI_Init; the parent then spawns again
 */
#include <signal.h>

#include "tests/mpi/common.h"
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

static void lose_last_rank(void)
{
    int last = size_of(MPI_COMM_WORLD) - 1;

    if (rank_in(MPI_COMM_WORLD) == last)
        raise(SIGKILL);
    require(MPI_Recv(NULL, 0, MPI_INT, last, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE) != MPI_SUCCESS,
            "a message came from the dead");
    report("told");
}

/* Returns MPI_COMM_NULL if that fails. */
static MPI_Comm spawn(char *program, char *what, int count, MPI_Comm parents)
{
    MPI_Comm children;

    MPI_Comm_set_errhandler(parents, MPI_ERRORS_RETURN);
    return MPI_Comm_spawn(program, (char *[]){what, NULL}, count, MPI_INFO_NULL, 0, parents,
                          &children, MPI_ERRCODES_IGNORE) == MPI_SUCCESS
               ? children
               : MPI_COMM_NULL;
}

static void meet(MPI_Comm others)
{
    MPI_Barrier(others);
    MPI_Comm_disconnect(&others);
    report("met");
}

static void disconnect(char *program)
{
    MPI_Comm others = parent_job();

    if (others == MPI_COMM_NULL)
        others = spawn(program, "disconnect", 2, MPI_COMM_WORLD);
    MPI_Comm_set_errhandler(others, MPI_ERRORS_RETURN);
    MPI_Barrier(others);
    if (parent_job() != MPI_COMM_NULL)
        lose_last_rank();
    MPI_Comm_disconnect(&others);
    report("disconnected");
}

int main(int argc, char **argv)
{
    MPI_Comm survivors;

    if (strcmp(argv[1], "die") == 0)
        raise(SIGKILL);
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    if (strcmp(argv[1], "meet") == 0) {
        meet(parent_job());
    } else if (strcmp(argv[1], "disconnect") == 0) {
        disconnect(argv[0]);
    } else if (strcmp(argv[1], "stillborn") == 0) {
        require(spawn(argv[0], "die", 1, MPI_COMM_SELF) == MPI_COMM_NULL, "the dead was spawned");
        meet(spawn(argv[0], "meet", 1, MPI_COMM_SELF));
    } else {
        lose_last_rank();
    }
    if (strcmp(argv[1], "fail") == 0 && rank_in(MPI_COMM_WORLD) == 0)
        return 3;
    if (strcmp(argv[1], "replace") == 0) {
        MPIX_Comm_shrink(MPI_COMM_WORLD, &survivors);
        meet(spawn(argv[0], "meet", 1, survivors));
    }
    return MPI_Finalize();
}
