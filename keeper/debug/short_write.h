/* Completes a write that a ptrace stop cut short. The stop makes a blocked write return the count
 * of bytes written so far, and many programs, such as unbuffered Python, drop the rest. So the
 * thread stays traced and is made to write the rest; its original call then returns the total. */
#ifndef MUSTER_KEEPER_DEBUG_SHORT_WRITE_H
#define MUSTER_KEEPER_DEBUG_SHORT_WRITE_H

#include <stdbool.h>
#include <sys/procfs.h>
#include <sys/types.h>

struct short_write {
    pid_t thread;
    elf_gregset_t registers; /* to restore when the original call returns */
    elf_greg_t number, fd;
    bool is_in_call;
};

/* Call this for a thread that PTRACE_INTERRUPT has stopped. If the stop cut a write short, resumes
 * the thread to write the rest and returns true. Otherwise leaves the thread stopped. */
bool short_write_resume(struct short_write *self, pid_t thread, const elf_gregset_t registers);

/* Takes each wait status of the thread. Returns whether it is still traced. */
bool short_write_take_status(struct short_write *self, int status);

#endif
