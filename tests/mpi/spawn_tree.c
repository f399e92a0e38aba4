/* spawn_tree DEPTH keep|disconnect: each process spawns two more, DEPTH levels deep, and exits
 * without waiting for them. A process is named by its path from the root: r, ra, rb, raa... */
#include "tests/mpi/common.h"

static void part_from(MPI_Comm other, const char *how)
{
    if (other != MPI_COMM_NULL && strcmp(how, "disconnect") == 0)
        MPI_Comm_disconnect(&other);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    require(argc >= 3, "usage");
    const char *name = argc > 3 ? argv[3] : "r";

    report("started name=%s", name);
    part_from(parent_job(), argv[2]);
    for (int branch = 'a'; branch <= 'b' && (int)strlen(name) <= number(argv[1]); branch++) {
        char child[32], *args[] = {argv[1], argv[2], child, NULL};

        snprintf(child, sizeof child, "%s%c", name, branch);
        part_from(spawn_one(argv[0], args, NULL), argv[2]);
    }
    MPI_Finalize();
    return 0;
}
