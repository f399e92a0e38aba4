/* A manager that grows one communicator by a worker on each host, and then shrinks it again.
 *
 *     mpicc -o manager manager.c
 *     muster -n 1 ./manager n1 n2 n3
 *
 * Each worker is a job of its own, so it can exit, and free its slot, while the others go on.
 */
#include <mpi.h>
#include <stdio.h>

enum order {
    GROW,
    SHRINK
};

/* Stands for the real work, which the whole team does together. */
static void work(MPI_Comm team)
{
    int rank, one = 1, heads;

    MPI_Comm_rank(team, &rank);
    MPI_Allreduce(&one, &heads, 1, MPI_INT, MPI_SUM, team);
    if (rank == 0) {
        printf("a team of %d\n", heads);
        fflush(stdout);
    }
}

/* The newcomer gets the last rank, so the manager stays rank 0. */
static MPI_Comm merge(MPI_Comm between, int is_newcomer)
{
    MPI_Comm team;

    MPI_Intercomm_merge(between, is_newcomer, &team);
    MPI_Comm_disconnect(&between);
    work(team);
    return team;
}

/* The whole team spawns, but only the manager's program and info count. */
static MPI_Comm grow(MPI_Comm team, const char *program, MPI_Info info)
{
    MPI_Comm between;

    MPI_Comm_spawn(program, MPI_ARGV_NULL, 1, info, 0, team, &between, MPI_ERRCODES_IGNORE);
    MPI_Comm_disconnect(&team);
    return merge(between, 0);
}

/* The last worker is left out, and gets MPI_COMM_NULL. The old team is disconnected, not just
 * freed, or MPI may make that worker wait in MPI_Finalize for all the others. */
static MPI_Comm shrink(MPI_Comm team)
{
    MPI_Comm smaller;
    int rank, size;

    MPI_Comm_rank(team, &rank);
    MPI_Comm_size(team, &size);
    MPI_Comm_split(team, rank < size - 1 ? 0 : MPI_UNDEFINED, rank, &smaller);
    MPI_Comm_disconnect(&team);
    if (smaller != MPI_COMM_NULL)
        work(smaller);
    return smaller;
}

/* The manager gives the order, and the workers receive it. */
static int share_order(MPI_Comm team, int order)
{
    MPI_Bcast(&order, 1, MPI_INT, 0, team);
    return order;
}

static void be_manager(const char *program, char **hosts, int host_count)
{
    MPI_Comm team;

    MPI_Comm_dup(MPI_COMM_SELF, &team);
    for (int i = 0; i < host_count; i++) {
        MPI_Info info;

        MPI_Info_create(&info);
        MPI_Info_set(info, "add-host", hosts[i]);
        share_order(team, GROW);
        team = grow(team, program, info);
        MPI_Info_free(&info);
    }
    for (int i = 0; i < host_count; i++) {
        share_order(team, SHRINK);
        team = shrink(team);
    }
    MPI_Comm_free(&team);
}

static void be_worker(const char *program, MPI_Comm parents)
{
    MPI_Comm team = merge(parents, 1);

    while (team != MPI_COMM_NULL)
        team = share_order(team, 0) == GROW ? grow(team, program, MPI_INFO_NULL) : shrink(team);
}

int main(int argc, char **argv)
{
    MPI_Comm parents;

    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&parents);
    if (parents == MPI_COMM_NULL)
        be_manager(argv[0], argv + 1, argc - 1);
    else
        be_worker(argv[0], parents);
    MPI_Finalize();
    return 0;
}
