/* alltoall BYTES [ROUNDS]: every rank sends each so many bytes, and checks all that it gets. */
#include <stdint.h>

#include "tests/mpi/common.h"

static uint32_t word(int from, int to, int round, int index)
{
    return (((uint32_t)from * 1009 + to) * 1013 + round) * 2654435761U + (uint32_t)index * 40503U;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    int rank = rank_in(MPI_COMM_WORLD), size = size_of(MPI_COMM_WORLD);
    int count = number(argv[1]) / (int)sizeof(uint32_t), rounds = argc > 2 ? number(argv[2]) : 1;
    uint32_t *out = calloc((size_t)size * count, sizeof *out),
             *in = calloc((size_t)size * count, sizeof *in);

    require(out && in, "no memory");
    for (int round = 0; round < rounds; round++) {
        for (int i = 0; i < size * count; i++)
            out[i] = word(rank, i / count, round, i % count);
        MPI_Alltoall(out, count, MPI_UINT32_T, in, count, MPI_UINT32_T, MPI_COMM_WORLD);
        for (int i = 0; i < size * count; i++)
            require(in[i] == word(i / count, rank, round, i % count),
                    "a word has changed on its way");
    }
    report("checked rank=%d bytes=%ld", rank, (long)rounds * size * count * (long)sizeof *in);
    free(out);
    free(in);
    MPI_Finalize();
    return 0;
}
