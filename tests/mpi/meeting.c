/* meeting SPAWNERS FIRST SECOND THIRD: spawns three jobs, each with a rank for every host in its
 * list, and reports on three communicators. It ends by disconnecting them.
 *
 *     pair     the parents and the first job, which they all spawn
 *     joined   those, and the second, which they meet with MPI_Intercomm_create. It is spawned by
 *              the first SPAWNERS of the parents
 *     grown    all of those, and the third, which they all spawn
 */
#include "tests/mpi/common.h"

enum {
    TAG = 7,
    MOST_RANKS = 32
};

/* The ranks that share memory go by the lowest of them. */
static void describe(const char *what, MPI_Comm comm)
{
    int rank = rank_in(comm), lowest, ranks[MOST_RANKS];
    MPI_Comm shared;

    MPI_Allgather(&rank, 1, MPI_INT, ranks, 1, MPI_INT, comm);
    for (int i = 0; i < size_of(comm); i++)
        require(ranks[i] == i, "the order of an allgather");
    int sum = sum_of_ranks(comm);
    MPI_Comm_split_type(comm, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &shared);
    MPI_Allreduce(&rank, &lowest, 1, MPI_INT, MPI_MIN, shared);
    report("%s rank=%d size=%d sum=%d lowest=%d sharers=%d", what, rank, size_of(comm), sum, lowest,
           size_of(shared));
    MPI_Comm_free(&shared);
}

static MPI_Comm merge(MPI_Comm between, bool is_last)
{
    MPI_Comm merged;

    MPI_Intercomm_merge(between, is_last, &merged);
    MPI_Comm_disconnect(&between);
    return merged;
}

/* Only rank 0's arguments count. */
static MPI_Comm grow(MPI_Comm comm, char *program, char *role, const char *hosts)
{
    MPI_Comm children;
    MPI_Info info;
    int count = 1;

    for (const char *at = hosts; *at; at++)
        count += *at == ',';
    MPI_Info_create(&info);
    MPI_Info_set(info, "host", hosts);
    MPI_Comm_spawn(program, (char *[]){role, NULL}, count, info, 0, comm, &children,
                   MPI_ERRCODES_IGNORE);
    MPI_Info_free(&info);
    return merge(children, false);
}

static void meet(MPI_Comm group, MPI_Comm bridge, int other_leader, char *program, char *third)
{
    MPI_Comm between;

    MPI_Intercomm_create(group, 0, bridge, other_leader, TAG, &between);
    MPI_Comm joined = merge(between, other_leader == 0);
    describe("joined", joined);
    MPI_Comm grown = grow(joined, program, "third", third);
    describe("grown", grown);
    MPI_Comm_disconnect(&grown);
    MPI_Comm_disconnect(&joined);
}

static void be_parent(char **argv)
{
    MPI_Comm pair = grow(MPI_COMM_WORLD, argv[0], "first", argv[2]);
    MPI_Comm spawners, bridge = MPI_COMM_NULL;
    bool spawns = rank_in(MPI_COMM_WORLD) < number(argv[1]);

    describe("pair", pair);
    MPI_Comm_split(MPI_COMM_WORLD, spawns, 0, &spawners);
    if (spawns)
        bridge = grow(spawners, argv[0], "second", argv[3]);
    meet(pair, bridge, number(argv[1]), argv[0], argv[4]);
    if (spawns)
        MPI_Comm_disconnect(&bridge);
    MPI_Comm_disconnect(&pair);
    MPI_Comm_free(&spawners);
}

static void be_child(char *program, const char *role)
{
    MPI_Comm family = merge(parent_job(), true);

    if (strcmp(role, "first") == 0) {
        describe("pair", family);
        meet(family, MPI_COMM_NULL, 1, program, "unused");
    } else if (strcmp(role, "second") == 0) {
        meet(MPI_COMM_WORLD, family, 0, program, "unused");
    } else {
        describe("grown", family);
    }
    MPI_Comm_disconnect(&family);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    if (parent_job() == MPI_COMM_NULL)
        be_parent(argv);
    else
        be_child(argv[0], argv[1]);
    MPI_Finalize();
    return 0;
}
