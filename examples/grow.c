/* Grows a communicator host by host. Everyone so far spawns one more process, on a host that the
 * run has not used yet, and merges with it.
 *
 *     mpicc -o grow grow.c
 *     muster -n 1 ./grow n1 n2 n3
 */
#include <mpi.h>
#include <stdio.h>

/* The child is told the hosts that are still to come. */
static MPI_Comm spawn_on(char *program, char **hosts, MPI_Comm everyone)
{
    MPI_Comm child;
    MPI_Info info;

    MPI_Info_create(&info);
    MPI_Info_set(info, "add-host", hosts[0]);
    MPI_Comm_spawn(program, hosts + 1, 1, info, 0, everyone, &child, MPI_ERRCODES_IGNORE);
    MPI_Info_free(&info);
    return child;
}

static MPI_Comm merge(MPI_Comm between, int is_newcomer)
{
    MPI_Comm merged;

    MPI_Intercomm_merge(between, is_newcomer, &merged);
    MPI_Comm_disconnect(&between);
    return merged;
}

static void count_heads(MPI_Comm everyone, const char *newest)
{
    int rank, one = 1, heads;

    MPI_Comm_rank(everyone, &rank);
    MPI_Allreduce(&one, &heads, 1, MPI_INT, MPI_SUM, everyone);
    if (rank == 0) {
        printf("grew onto %s: %d processes\n", newest, heads);
        fflush(stdout);
    }
}

int main(int argc, char **argv)
{
    MPI_Comm parents, everyone;

    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&parents);
    if (parents == MPI_COMM_NULL) {
        MPI_Comm_dup(MPI_COMM_WORLD, &everyone);
    } else {
        everyone = merge(parents, 1);
        count_heads(everyone, "");
    }

    for (char **host = argv + 1; *host != NULL; host++) {
        MPI_Comm child = spawn_on(argv[0], host, everyone);

        MPI_Comm_free(&everyone);
        everyone = merge(child, 0);
        count_heads(everyone, *host);
    }

    MPI_Comm_free(&everyone);
    MPI_Finalize();
    return 0;
}
