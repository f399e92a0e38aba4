/* spawn_multiple HOST1 HOST2: one job of two programs, with one rank on HOST1 and two on HOST2. */
#include "tests/mpi/common.h"

static MPI_Comm spawn_both(char *program, char **hosts)
{
    char *programs[] = {program, program};
    char *first[] = {"plain", NULL}, *second[] = {"two words", "a=b\\c", NULL};
    char **args[] = {first, second};
    int counts[] = {1, 2};
    MPI_Info infos[2];
    MPI_Comm children;

    for (int i = 0; i < 2; i++) {
        MPI_Info_create(&infos[i]);
        MPI_Info_set(infos[i], "host", hosts[i]);
    }
    MPI_Comm_spawn_multiple(2, programs, args, counts, infos, 0, MPI_COMM_WORLD, &children,
                            MPI_ERRCODES_IGNORE);
    for (int i = 0; i < 2; i++)
        MPI_Info_free(&infos[i]);
    return children;
}

static void be_child(int argc, char **argv)
{
    int app = world_attribute(MPI_APPNUM), sum = sum_of_ranks(MPI_COMM_WORLD);

    if (app == 0)
        require(argc == 2 && strcmp(argv[1], "plain") == 0, "the first program's arguments");
    else
        require(argc == 3 && strcmp(argv[1], "two words") == 0 && strcmp(argv[2], "a=b\\c") == 0,
                "the second program's arguments");
    report("child rank=%d app=%d sum=%d", rank_in(MPI_COMM_WORLD), app, sum);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm others = parent_job();
    if (others == MPI_COMM_NULL)
        others = spawn_both(argv[0], argv + 1);
    else
        be_child(argc, argv);
    MPI_Barrier(others);
    MPI_Comm_disconnect(&others);
    MPI_Finalize();
    return 0;
}
