/* Stops the ranks' threads briefly, reads their registers and opens their memory, for the unwinder.
 * The keeper must do this itself, because Yama may allow only a process's ancestors to trace it. */
#ifndef MUSTER_KEEPER_DEBUG_SAMPLE_H
#define MUSTER_KEEPER_DEBUG_SAMPLE_H

#include <sys/procfs.h>

#include "keeper/debug/short_write.h"
#include "keeper/os/processes.h"
#include "keeper/run/local_run.h"

struct sampled_thread {
    pid_t id;
    enum {
        THREAD_FREE,
        THREAD_STOPPING,
        THREAD_STOPPED
    } state;
    int signal;          /* the signal that the stop intercepted, or 0 */
    bool is_interrupted; /* stopped by PTRACE_INTERRUPT, not by a signal or a group stop */
    char *problem;       /* why there are no registers; NULL if there are */
    elf_gregset_t registers;
};

struct sampled_rank {
    struct sender who;
    pid_t pid;
    int memory;                     /* /proc/PID/mem, or -1 */
    struct sampled_thread *threads; /* the main one first */
    int thread_count;
};

/* A thread whose system call was restarted after a sample, which also restarted the call's timeout.
 * While the thread stays in that call, later samples reuse its registers and do not stop it.
 * Otherwise frequent samples would keep the timeout from ever expiring. */
struct sleeper {
    pid_t id;
    struct kernel_text call;
    unsigned long sleeps; /* its voluntary context switches, counting the restarted call */
    elf_gregset_t registers;
};

struct sample {
    struct sampled_rank *ranks;
    int count;
    int stopping;             /* how many threads have yet to stop */
    struct sleeper *sleepers; /* `sleepers` and `writes` survive sample_clear() */
    struct short_write *writes;
    int sleeper_count, write_count;
};

/* Asks all threads of the living ranks to stop, and does not wait. */
void sample_begin(struct sample *sample, const struct local_run *run);

/* Takes any status from waitpid(). Returns true for a ptrace stop, which the caller must ignore. */
bool sample_take_status(struct sample *sample, pid_t pid, int status);

void sample_give_up_waiting(struct sample *sample); /* for threads that have not stopped */
void sample_clear(struct sample *sample);           /* resumes the threads; safe to repeat */
void sample_forget(struct sample *sample);          /* frees `sleepers` and `writes` */

#endif
