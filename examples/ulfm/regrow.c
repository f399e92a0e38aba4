/* Outlives lost ranks and hosts, with Open MPI 5. The survivors of a failure start as many ranks as
 * they have lost on the next spare host, and go on from the step that they had reached.
 *
 *     mpicc -o regrow regrow.c
 *     muster --with-ft ulfm -H n1,n2 ./regrow 100 n3 n4
 */

#include <mpi.h>
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

/* Equal on all ranks. */
struct state {
    int step, size, next_spare;
};

static void say(MPI_Comm everyone, const struct state *state, const char *what)
{
    int rank, size;

    MPI_Comm_rank(everyone, &rank);
    MPI_Comm_size(everyone, &size);
    if (rank == 0)
        printf("step %d: %d ranks %s\n", state->step, size, what);
}

/* Returns whether all ranks have done the step. All the living get the same answer. */
static int work(MPI_Comm everyone)
{
    poll(NULL, 0, 20); /* stands for 20 ms of computing */
    int done = MPI_Barrier(everyone) == MPI_SUCCESS;

    if (!done)
        MPIX_Comm_revoke(everyone); /* frees those that still wait for a living rank */
    return MPIX_Comm_agree(everyone, &done) == MPI_SUCCESS && done;
}

/* Open MPI 5.0 crashes in MPI_Finalize on a communicator with dead ranks of another job. */
static MPI_Comm shrink(MPI_Comm broken)
{
    MPI_Comm survivors;

    MPIX_Comm_shrink(broken, &survivors);
    if (broken != MPI_COMM_WORLD)
        MPI_Comm_free(&broken);
    return survivors;
}

static MPI_Comm merge(MPI_Comm between, int is_newcomer, struct state *state)
{
    MPI_Comm merged;

    MPI_Intercomm_merge(between, is_newcomer, &merged);
    MPI_Comm_disconnect(&between);
    MPI_Bcast(state, sizeof *state, MPI_BYTE, 0, merged);
    MPI_Comm_set_errhandler(merged, MPI_ERRORS_RETURN);
    MPI_Barrier(merged); /* once a rank is past this, all can bear another failure */
    return merged;
}

/* A further failure meanwhile is fatal. */
static MPI_Comm regrow(MPI_Comm survivors, char **argv, struct state *state)
{
    char hosts[300];
    MPI_Comm children;
    MPI_Info info;
    int size;

    MPI_Comm_set_errhandler(survivors, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_size(survivors, &size);
    snprintf(hosts, sizeof hosts, "%s:%d", argv[state->next_spare++], state->size - size);
    MPI_Info_create(&info);
    MPI_Info_set(info, "PMIX_ADD_HOST", hosts);
    MPI_Comm_spawn(argv[0], argv + 1, state->size - size, info, 0, survivors, &children,
                   MPI_ERRCODES_IGNORE);
    MPI_Info_free(&info);
    MPI_Comm_free(&survivors);
    MPI_Comm everyone = merge(children, 0, state);

    say(everyone, state, "again");
    return everyone;
}

int main(int argc, char **argv)
{
    struct state state = {.next_spare = 2};
    MPI_Comm everyone = MPI_COMM_WORLD, parents;

    MPI_Init(&argc, &argv);
    MPI_Comm_size(everyone, &state.size);
    MPI_Comm_get_parent(&parents);
    if (parents == MPI_COMM_NULL) {
        MPI_Barrier(everyone); /* Open MPI 5.0 can crash if a peer dies while they connect */
        say(everyone, &state, "start");
    } else {
        everyone = merge(parents, 1, &state);
    }

    for (long steps = argc > 1 ? strtol(argv[1], NULL, 10) : 100; state.step < steps;) {
        MPI_Comm_set_errhandler(everyone, MPI_ERRORS_RETURN);
        if (work(everyone)) {
            state.step++;
            continue;
        }
        everyone = shrink(everyone);
        say(everyone, &state, "survive");
        if (state.next_spare < argc)
            everyone = regrow(everyone, argv, &state);
    }
    say(everyone, &state, "finish");
    MPI_Finalize();
    return 0;
}
