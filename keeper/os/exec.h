/* Starts one process in a group of its own, to die if its parent does, and with none of the
 * parent's other descriptors, blocked signals or raised descriptor limit. */
#ifndef MUSTER_KEEPER_OS_EXEC_H
#define MUSTER_KEEPER_OS_EXEC_H

#include <sched.h>
#include <stdbool.h>
#include <sys/resource.h>
#include <sys/types.h>

/* One digit, so that any shell can name it, and not one that scripts favour. */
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
    bool owns_terminal; /* its stdin becomes that of a new session */
    bool is_held;       /* it is left stopped before its first instruction */
    bool must_bind;     /* a failure to bind is one to start */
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

/* Returns once the process has passed exec, or -1 with what went wrong. */
pid_t exec_start(const struct exec_command *command, struct exec_failure *failure);

#endif
