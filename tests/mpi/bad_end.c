/* bad_end early|late: the last rank dies inside MPI_Finalize, before its fence or after. */
#include <dlfcn.h>
#include <signal.h>

#include "tests/mpi/common.h"

static int crash(MPI_Comm comm, int key, void *value, void *state)
{
    (void)comm, (void)key, (void)value, (void)state;
    return raise(SIGSEGV);
}

/* Open MPI calls this last. SIGKILL leaves no backtrace. */
int PMIx_Finalize(const void *info, size_t count);
int PMIx_Finalize(const void *info, size_t count)
{
    __typeof__(PMIx_Finalize) *real = dlsym(RTLD_NEXT, "PMIx_Finalize");

    return getenv("DOOMED") ? raise(SIGKILL) : real(info, count);
}

int main(int argc, char **argv)
{
    int key;

    MPI_Init(&argc, &argv);
    bool is_last = rank_in(MPI_COMM_WORLD) == size_of(MPI_COMM_WORLD) - 1;

    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, crash, &key, NULL);
    if (is_last && strcmp(argv[1], "early") == 0)
        MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
    else if (is_last)
        setenv("DOOMED", "1", true);
    return MPI_Finalize();
}
