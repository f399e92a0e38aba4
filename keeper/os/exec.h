/* Starts one process in its own process group. The process is killed if its parent dies, and does
 * not inherit the parent's other descriptors, blocked signals or raised descriptor limit. */
#ifndef MUSTER_KEEPER_OS_EXEC_H
#define MUSTER_KEEPER_OS_EXEC_H

#include <sched.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

/* The descriptor of a rank's PMI socket: one digit, so that any shell can redirect it, and not a
 * number that scripts commonly use. */
enum {
    RANK_PMI_FD = 7
};

struct exec_command {
    const char *file, *directory;
    char *const *argv, *const *env;
    int stdio[3];
    int pmi;               /* becomes RANK_PMI_FD, unless it is negative */
    const cpu_set_t *cpus; /* NULL to leave it unbound */
    size_t cpus_size;
    bool ignores_sigpipe;
    bool owns_terminal; /* it leads a new session, with its stdin as controlling terminal */
    bool is_held;       /* it is left stopped before its first instruction */
    bool must_bind;     /* if it cannot be bound to `cpus`, it is not started */
    const struct resource_limits *limits;
};

enum exec_step {
    STEP_FORK,
    STEP_DIRECTORY,
    STEP_BIND,
    STEP_HOLD,
    STEP_EXEC
};

struct exec_failure {
    enum exec_step step;
    int error;
};

/* Returns the pid once the process has passed exec, or -1 with `failure` filled in. */
pid_t exec_start(const struct exec_command *command, struct exec_failure *failure);

#endif
