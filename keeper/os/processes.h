/* The processes below this one, as /proc shows them. Daemon and keeper are subreapers, so whatever
 * a rank starts stays below them, whichever session it moves to. */
#ifndef MUSTER_KEEPER_OS_PROCESSES_H
#define MUSTER_KEEPER_OS_PROCESSES_H

#include <stdbool.h>
#include <sys/types.h>

#include "util/file.h"
#include "util/ranges.h"
#include "util/strv.h"

struct process {
    pid_t pid, parent, group, session;
    unsigned flags;      /* the kernel's */
    unsigned long ticks; /* of CPU time in user mode */
};

/* Whether it is on its way out, or gone but not yet reaped. */
bool process_is_exiting(pid_t pid);

/* A number in /proc/PID/status, or 0. */
unsigned long process_status(pid_t pid, const char *field, int base);

pid_t process_tracer(pid_t pid);  /* 0 for none */
char *process_program(pid_t pid); /* for the caller to free; NULL if it cannot be told */

/* Both add to the list. The variables are those that it started with; none amid an exec. */
void process_variables(pid_t pid, struct strv *env);
void process_children(pid_t pid, struct ints *children);

bool processes_any_child(void);

/* Returns how many there are. The caller frees the list. */
int processes_below(struct process **list);

/* Kills and reaps every child but those in the given sessions, then the orphans that this makes,
 * until none is left. Gives up after a few seconds on one that is stuck in the kernel. */
void processes_kill_children(const struct ints *spared_sessions);

#endif
