#include "keeper/run/static_check.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "keeper/os/mpi_process.h"
#include "keeper/os/processes.h"
#include "keeper/run/run_files.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/network/tunnel.h"
#include "util/os/elf_file.h"
#include "util/strv.h"

static bool has_shim(pid_t pid)
{
    CLEANUP(strv_clear) struct strv maps = {0};

    file_read_pieces(&maps, '\n', "/proc/%d/maps", pid);
    for (int i = 0; i < maps.count; i++)
        if (strstr(maps.items[i], SHIM_STEM "tunnel"))
            return true;
    return false;
}

/* A process in the middle of an exec shows no variables, and one that has set its title shows that
 * in their place. Neither is suspected. */
static bool lacks_variables(pid_t pid)
{
    CLEANUP(strv_clear) struct strv env = {0};

    process_variables(pid, &env);
    const char *preload = env_get(&env, "LD_PRELOAD");

    if (preload && strstr(preload, SHIM_STEM "tunnel"))
        return !env_get(&env, TUNNEL_ADDRESS_VARIABLE) || !env_get(&env, TUNNEL_SOCKET_VARIABLE);
    return env.count > 0 && !has_shim(pid);
}

static char *check_process(pid_t pid)
{
    char link[32], program[PATH_MAX];

    snprintf(link, sizeof link, "/proc/%d/exe", pid);
    if (realpath(link, program) == NULL)
        return NULL;
    const char *obstacle = elf_preload_obstacle(program);

    if (obstacle == NULL && !lacks_variables(pid))
        return NULL;
    return xasprintf("%s, which is %s", program,
                     obstacle ? obstacle
                              : "started without muster's LD_PRELOAD or MUSTER_ variables");
}

/* If a process with an MPI library is served, the others are only its helpers. */
char *static_check_find(pid_t rank)
{
    struct process *below;
    int count = processes_below(&below);
    CLEANUP_FREE pid_t *family = xcalloc((size_t)count + 1, sizeof *family);
    char *found = NULL;
    bool is_served = false;
    int size = 1;

    family[0] = rank;
    for (int next = 0; next < size && !is_served; next++) {
        char *unserved = check_process(family[next]);
        int before = size;

        for (int i = 0; i < count; i++)
            if (below[i].parent == family[next])
                family[size++] = below[i].pid;
        is_served = unserved == NULL && mpi_process_has_library(family[next]);
        if (size == before && found == NULL)
            found = unserved;
        else
            free(unserved);
    }
    free(below);
    if (!is_served)
        return found;
    free(found);
    return NULL;
}
