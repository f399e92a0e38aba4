/* siblings HOST1 HOST2: spawns a job on each host. The two meet through their parent with
 * MPI_Intercomm_create: one group is the parent and the first, the other is the second. */
#include "tests/mpi/common.h"

enum {
    TAG = 7
};

/* `bridge` holds the parent, as rank 0, and the second job, as rank 1. */
static void join(const char *name, MPI_Comm group, MPI_Comm bridge, bool is_second)
{
    MPI_Comm between, all;

    MPI_Intercomm_create(group, 0, bridge, is_second ? 0 : 1, TAG, &between);
    MPI_Intercomm_merge(between, is_second, &all);
    MPI_Barrier(all);
    int sum = sum_of_ranks(all);
    report("joined name=%s rank=%d size=%d sum=%d", name, rank_in(all), size_of(all), sum);
    MPI_Comm_free(&all);
    MPI_Comm_free(&between);
}

static void be_parent(char *program, char **hosts)
{
    char *names[][2] = {{"first", NULL}, {"second", NULL}};
    MPI_Comm children[2], pairs[2];

    for (int i = 0; i < 2; i++) {
        children[i] = spawn_one(program, names[i], hosts[i]);
        MPI_Intercomm_merge(children[i], 0, &pairs[i]);
    }
    join("parent", pairs[0], pairs[1], false);
    for (int i = 0; i < 2; i++) {
        MPI_Comm_free(&pairs[i]);
        MPI_Comm_disconnect(&children[i]);
    }
}

static void be_child(const char *name, MPI_Comm parent)
{
    MPI_Comm pair;

    MPI_Intercomm_merge(parent, 1, &pair);
    if (strcmp(name, "first") == 0)
        join(name, pair, MPI_COMM_NULL, false);
    else
        join(name, MPI_COMM_WORLD, pair, true);
    MPI_Comm_free(&pair);
    MPI_Comm_disconnect(&parent);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    if (parent_job() == MPI_COMM_NULL)
        be_parent(argv[0], argv + 1);
    else
        be_child(argv[1], parent_job());
    MPI_Finalize();
    return 0;
}
