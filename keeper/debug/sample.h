/* A rank's threads, stopped for a moment: all that unwinding needs from the ranks' ancestor. Where
 * Yama lets only ancestors trace, a child of the keeper could get none of it. */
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
    int signal;          /* that it was about to get */
    bool is_interrupted; /* by us, and not by a signal or a stop of its process */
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

/* A thread whose call has been started again, and with it any timeout. While it sleeps on in that
 * call it is not stopped again, or frequent samples would keep the timeout from ever coming. */
struct sleeper {
    pid_t id;
    struct kernel_text call;
    unsigned long sleeps; /* how often it has gone to sleep, this time included */
    elf_gregset_t registers;
};

struct sample {
    struct sampled_rank *ranks;
    int count;
    int stopping;             /* threads */
    struct sleeper *sleepers; /* these two lists outlast sample_clear() */
    struct short_write *writes;
    int sleeper_count, write_count;
};

/* Asks all threads of the living ranks to stop, and does not wait. */
void sample_begin(struct sample *sample, const struct local_run *run);

/* Takes any wait status. Returns true for a stop, which is nobody else's business. */
bool sample_take_status(struct sample *sample, pid_t pid, int status);

void sample_give_up_waiting(struct sample *sample); /* on those still stopping */
void sample_clear(struct sample *sample);           /* lets the threads go on; safe to repeat */
void sample_forget(struct sample *sample);          /* those lists too */

#endif
