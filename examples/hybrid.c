/* Each OpenMP thread of each rank says which CPUs it may run on.
 *
 *     mpicc -fopenmp -o hybrid hybrid.c
 *     muster -H n1,n2 --threads-per-rank 2 ./hybrid
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <mpi.h>
#include <sched.h>
#include <stdio.h>

static void print_cpus(int rank, const char *host)
{
    cpu_set_t cpus;

    sched_getaffinity(0, sizeof cpus, &cpus);
    printf("rank %d on %s has a thread on CPUs", rank, host);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &cpus))
            printf(" %d", cpu);
    }
    printf("\n");
}

int main(int argc, char **argv)
{
    char host[MPI_MAX_PROCESSOR_NAME];
    int rank, length, level;

    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Get_processor_name(host, &length);

#pragma omp parallel
#pragma omp critical
    print_cpus(rank, host);

    MPI_Finalize();
    return 0;
}
