/* Reports the CPUs that a rank may run on once MPI_Init has had its say. */
#include <sched.h>

#include "tests/mpi/common.h"

int main(int argc, char **argv)
{
    cpu_set_t cpus;

    MPI_Init(&argc, &argv);
    require(sum_of_ranks(MPI_COMM_WORLD) > 0, "the other ranks answer");
    require(sched_getaffinity(0, sizeof cpus, &cpus) == 0, "the affinity can be read");
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &cpus))
            report("allowed rank=%d cpu=%d", rank_in(MPI_COMM_WORLD), cpu);
    }
    MPI_Finalize();
    return 0;
}
