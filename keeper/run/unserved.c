#include "keeper/run/unserved.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "keeper/os/processes.h"
#include "keeper/run/run_files.h"
#include "util/alloc.h"
#include "util/network/tunnel.h"
#include "util/os/elf_file.h"
#include "util/strv.h"

/* A process in the middle of an exec shows no variables, and is not suspected. */
static bool lacks_variables(pid_t pid)
{
    char path[32], *entry = NULL;
    size_t capacity = 0;
    int count = 0, found = 0;

    snprintf(path, sizeof path, "/proc/%d/environ", pid);
    FILE *file = fopen(path, "re");

    for (; file && getdelim(&entry, &capacity, '\0', file) > 0; count++)
        found += starts_with(entry, TUNNEL_ADDRESS_VARIABLE "=") ||
                 starts_with(entry, TUNNEL_SOCKET_VARIABLE "=") ||
                 (starts_with(entry, "LD_PRELOAD=") && strstr(entry, SHIM_STEM "tunnel"));
    if (file)
        fclose(file);
    free(entry);
    return count > 0 && found < 3;
}

static char *judge(pid_t pid)
{
    char link[32], program[PATH_MAX];

    snprintf(link, sizeof link, "/proc/%d/exe", pid);
    if (realpath(link, program) == NULL)
        return NULL;
    const char *obstacle = elf_preload_obstacle(program);

    if (obstacle == NULL && !lacks_variables(pid))
        return NULL;
    return xasprintf(
        "muster: --network ssh cannot serve %s, so it will not reach other hosts: it is %s",
        program, obstacle ? obstacle : "started without muster's LD_PRELOAD or MUSTER_ variables");
}

char *unserved_find(pid_t rank)
{
    struct process *below;
    int count = processes_below(&below);
    pid_t *family = xcalloc((size_t)count + 1, sizeof *family);
    char *warning = NULL;
    int size = 1;

    family[0] = rank;
    for (int next = 0; next < size && warning == NULL; next++) {
        int before = size;

        for (int i = 0; i < count; i++)
            if (below[i].parent == family[next])
                family[size++] = below[i].pid;
        if (size == before)
            warning = judge(family[next]);
    }
    free(family);
    free(below);
    return warning;
}
