#include "keeper/debug/programs.h"

#include <string.h>

#include "util/alloc.h"
#include "util/os/libraries.h"

static bool uses_mpi(pid_t pid)
{
    CLEANUP(strv_clear) struct strv paths = {0};

    libraries_of_process(pid, &paths);

    return libraries_find(&paths, "libmpi.") || libraries_find(&paths, "libmpich");
}

/* The nearest descendant that has an MPI library loaded; 0 for none. */
static pid_t find_mpi(pid_t pid, const struct process *below, int count)
{
    pid_t found = 0;

    for (int i = 0; i < count && found == 0; i++)
        if (below[i].parent == pid)
            found = uses_mpi(below[i].pid) ? below[i].pid : find_mpi(below[i].pid, below, count);
    return found;
}

/* The child with the most CPU time, as in a pipeline or a program with a helper; 0 for none. */
static pid_t busiest_child(pid_t pid, const struct process *below, int count)
{
    const struct process *best = NULL;

    for (const struct process *each = below; each < below + count; each++)
        if (each->parent == pid && (!best || each->ticks > best->ticks ||
                                    (each->ticks == best->ticks && each->pid < best->pid)))
            best = each;
    return best ? best->pid : 0;
}

static bool is_wrapper_process(pid_t pid)
{
    static const char *const wrappers[] = {"sh",  "bash", "dash", "zsh",  "ksh",
                                           "csh", "tcsh", "fish", "time", "timeout"};
    CLEANUP_FREE char *program = process_program(pid);
    bool is_wrapper = strcmp(file_read_kernel("/proc/%d/wchan", pid).text, "do_wait") == 0;

    for (int i = 0; program && i < COUNT_OF(wrappers); i++)
        is_wrapper |= strcmp(basename(program), wrappers[i]) == 0;
    return is_wrapper;
}

pid_t program_of_rank(pid_t rank, const struct process *below, int count)
{
    pid_t next = busiest_child(rank, below, count);

    if (next == 0 || uses_mpi(rank))
        return rank;
    pid_t mpi = find_mpi(rank, below, count);

    if (mpi)
        return mpi;
    for (; next && is_wrapper_process(rank); next = busiest_child(rank, below, count))
        rank = next;
    return rank;
}
