/* Heat spreads along a rod, on the hosts that there are. The program resumes from its checkpoint,
 * and its result is the same to the bit for any number of ranks. The arguments are the number of
 * steps, and milliseconds to add to each.
 *
 *     mpicc -o heat heat.c
 *     muster --ship -n 1:8 -H n1,n2 ./heat 10000 20
 */
#include <errno.h>
#include <mpi.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define CHECKPOINT "heat.checkpoint"
#define DRAFT "heat.draft"

enum {
    CELLS = 4096,
    STEPS_PER_CHECKPOINT = 20
};

/* A rank keeps only its own cells up to date. The two ends stay cold. */
struct rod {
    long step;
    double heat[1 + CELLS + 1];
};

static int rank, size;
static volatile sig_atomic_t was_told_to_stop;

static void note_signal(int number)
{
    was_told_to_stop = number;
}

static _Noreturn void fail(const char *path)
{
    perror(path);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

static int first_cell(int owner)
{
    return 1 + CELLS * owner / size;
}

static void resume(struct rod *rod)
{
    FILE *file = fopen(CHECKPOINT, "rb");

    if (file == NULL && errno == ENOENT) {
        for (int cell = 1; cell <= CELLS; cell++)
            rod->heat[cell] = cell % 1000;
    } else if (file == NULL || fread(rod, sizeof *rod, 1, file) != 1 || fclose(file) != 0) {
        fail(CHECKPOINT);
    }
}

/* A crash at any point leaves a whole checkpoint, the old or the new. */
static void save(const struct rod *rod)
{
    FILE *file = fopen(DRAFT, "wb");

    if (file == NULL || fwrite(rod, sizeof *rod, 1, file) != 1 || fflush(file) != 0 ||
        fsync(fileno(file)) != 0 || fclose(file) != 0 || rename(DRAFT, CHECKPOINT) != 0)
        fail(DRAFT);
}

/* Brings all cells of rank 0 up to date. */
static void gather(struct rod *rod)
{
    for (int owner = 1; owner < size; owner++) {
        int first = first_cell(owner), count = first_cell(owner + 1) - first;

        if (rank == owner)
            MPI_Send(&rod->heat[first], count, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
        else if (rank == 0)
            MPI_Recv(&rod->heat[first], count, MPI_DOUBLE, owner, 0, MPI_COMM_WORLD,
                     MPI_STATUS_IGNORE);
    }
}

static void advance(struct rod *rod)
{
    int first = first_cell(rank), end = first_cell(rank + 1);
    int left = rank > 0 ? rank - 1 : MPI_PROC_NULL;
    int right = rank + 1 < size ? rank + 1 : MPI_PROC_NULL;
    double *heat = rod->heat;

    MPI_Sendrecv(&heat[first], 1, MPI_DOUBLE, left, 0, &heat[end], 1, MPI_DOUBLE, right, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv(&heat[end - 1], 1, MPI_DOUBLE, right, 0, &heat[first - 1], 1, MPI_DOUBLE, left, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    double before = heat[first - 1];

    for (int cell = first; cell < end; cell++) {
        double here = heat[cell];

        heat[cell] = (before + 2 * here + heat[cell + 1]) / 4;
        before = here;
    }
    rod->step++;
}

static double total(const struct rod *rod, int first, int end)
{
    double sum = 0;

    for (int cell = first; cell < end; cell++)
        sum += rod->heat[cell];
    return sum;
}

int main(int argc, char **argv)
{
    static struct rod rod;
    long steps = argc > 1 ? strtol(argv[1], NULL, 10) : 1000;
    int milliseconds = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
    int must_stop = 0;

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0)
        resume(&rod);
    MPI_Bcast(&rod, sizeof rod, MPI_BYTE, 0, MPI_COMM_WORLD);

    signal(SIGTERM, note_signal);
    while (rod.step < steps && !must_stop) {
        advance(&rod);
        printf("step %ld, rank %d of %d: heat %.1f\n", rod.step, rank, size,
               total(&rod, first_cell(rank), first_cell(rank + 1)));
        fflush(stdout);
        poll(NULL, 0, milliseconds);

        must_stop = was_told_to_stop; /* a signal reaches each rank at another time */
        MPI_Allreduce(MPI_IN_PLACE, &must_stop, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
        if (must_stop || rod.step % STEPS_PER_CHECKPOINT == 0 || rod.step == steps) {
            gather(&rod);
            if (rank == 0)
                save(&rod);
        }
    }

    if (rank == 0 && !must_stop)
        printf("result of %ld steps: heat %.17g\n", rod.step, total(&rod, 1, CELLS + 1));
    MPI_Finalize();
    return must_stop ? 128 + SIGTERM : 0;
}
