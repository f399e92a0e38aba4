/* A ptrace stop makes a write that waits for room return with the bytes that it has moved so far.
 * Unbuffered Python, like many programs, drops the rest. So the thread stays traced while it writes
 * the rest, and its call then returns the sum. */
#ifndef MUSTER_KEEPER_DEBUG_SHORT_WRITE_H
#define MUSTER_KEEPER_DEBUG_SHORT_WRITE_H

#include <stdbool.h>
#include <sys/procfs.h>
#include <sys/types.h>

struct short_write {
    pid_t thread;
    elf_gregset_t registers; /* with which the call is to return */
    elf_greg_t number, fd;
    bool is_in_call;
};

/* For a thread that PTRACE_INTERRUPT has stopped. Returns false, and leaves it stopped, unless a
 * write of its was cut short. */
bool short_write_resume(struct short_write *self, pid_t thread, const elf_gregset_t registers);

/* Takes each wait status of the thread. Returns whether it is still traced. */
bool short_write_take_status(struct short_write *self, int status);

#endif
