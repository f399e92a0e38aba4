/* late_death VICTIM CALL DELAY: a rank kills itself while the two sides of an Open MPI spawn are
 * meeting. The parent spawns three children, and if it lives, three more.
 *
 *   VICTIM   a child's rank, or "parent"
 *   CALL     the number of the lookup after which it dies, or 0 to die on entering the connect
 *   DELAY    milliseconds by which the parent is late for the connect
 */
#include <dlfcn.h>
#include <signal.h>

#include "tests/mpi/common.h"

enum {
    CHILDREN = 3,
    NO_CALL = -1
};

static int fatal_call = NO_CALL, lookups, delay_ms;

/* These take the place of libpmix's. */
int PMIx_Lookup(void *data, size_t count, void *info, size_t info_count);
int PMIx_Connect(void *procs, size_t count, void *info, size_t info_count);

static int call_library(const char *name, void *items, size_t count, void *info, size_t info_count)
{
    int (*function)(void *, size_t, void *, size_t) =
        dlsym(dlopen("libpmix.so.2", RTLD_LAZY | RTLD_NOLOAD), name);

    return function(items, count, info, info_count);
}

int PMIx_Lookup(void *data, size_t count, void *info, size_t info_count)
{
    int status = call_library(__func__, data, count, info, info_count);

    if (++lookups == fatal_call)
        raise(SIGKILL);
    return status;
}

int PMIx_Connect(void *procs, size_t count, void *info, size_t info_count)
{
    if (fatal_call == 0)
        raise(SIGKILL);
    usleep(1000 * delay_ms);
    return call_library(__func__, procs, count, info, info_count);
}

static void spawn(char *program, char *victim, char *call)
{
    MPI_Comm children;
    int status = MPI_Comm_spawn(program, (char *[]){victim, call, NULL}, CHILDREN, MPI_INFO_NULL, 0,
                                MPI_COMM_SELF, &children, MPI_ERRCODES_IGNORE);

    report("spawned works=%d", status == MPI_SUCCESS);
    if (status == MPI_SUCCESS)
        MPI_Comm_disconnect(&children);
}

int main(int argc, char **argv)
{
    bool is_child = getenv("OMPI_PARENT_PORT") != NULL;
    const char *self = is_child ? getenv("PMIX_RANK") : "parent";

    if (self && strcmp(argv[1], self) == 0)
        fatal_call = number(argv[2]);
    delay_ms = is_child ? 0 : number(argv[3]);
    MPI_Init(&argc, &argv);
    MPI_Comm parent = parent_job();

    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    if (is_child) {
        MPI_Comm_disconnect(&parent);
    } else {
        spawn(argv[0], argv[1], argv[2]);
        spawn(argv[0], "nobody", argv[2]);
    }
    return MPI_Finalize();
}
