/* Reads processes from /proc, and kills this process's children. Daemon and keeper are subreapers,
 * so whatever a rank starts remains their descendant, whichever session it moves to. */
#ifndef MUSTER_KEEPER_OS_PROCESSES_H
#define MUSTER_KEEPER_OS_PROCESSES_H

#include <stdbool.h>
#include <sys/types.h>

#include "util/file.h"
#include "util/ranges.h"
#include "util/strv.h"

struct process {
    pid_t pid, parent, group, session;
    unsigned flags;          /* the PF_ flags of /proc/PID/stat */
    unsigned long ticks;     /* of CPU time in user mode */
    unsigned long all_ticks; /* in any mode, with those of the children that it has reaped */
    long resident_pages;
    int threads;
    char state; /* of its main thread: R, S, T and so on */
};

/* Whether the process has begun to exit, or is a zombie. */
bool process_is_exiting(pid_t pid);

/* A number in /proc/PID/status, or 0. */
unsigned long process_status(pid_t pid, const char *field, int base);

pid_t process_tracer(pid_t pid);  /* 0 for none */
char *process_program(pid_t pid); /* for the caller to free; NULL if it cannot be told */

/* Both append to the list. The variables are those that the process started with; a process in the
 * middle of an exec shows none. */
void process_variables(pid_t pid, struct strv *env);
void process_children(pid_t pid, struct ints *children);

long process_private_kib(pid_t pid); /* its resident memory that no other process maps */
void process_threads(pid_t pid, struct ints *threads); /* appends their ids */
bool thread_is_running(pid_t pid, pid_t thread);       /* or is waiting for a CPU */

bool processes_any_child(void);

/* Lists all descendants, breadth first, and returns their number. The caller frees the list. */
int processes_below(struct process **list);

/* Kills and reaps every child outside the given sessions, and then the orphans that become
 * children, until none is left. Gives up after a few seconds if a process is stuck in the
 * kernel. */
void processes_kill_children(const struct ints *spared_sessions);

#endif
