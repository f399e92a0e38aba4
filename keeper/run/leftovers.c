#include "keeper/run/leftovers.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "keeper/os/processes.h"
#include "util/alloc.h"
#include "util/os/events.h"

static const double FIRST_PAUSE = 0.005, LONGEST_PAUSE = 1;

/* A second SIGTERM could cut short a process that is saving its state because of the first. */
static bool has_had_sigterm(const struct local_run *run, pid_t group)
{
    EACH (job, &run->jobs)
        for (int i = 0; i < job->rank_count; i++)
            if (job->ranks[i].pid == group && job->ranks[i].killed)
                return true;
    return false;
}

/* Once for each process group. A group's number cannot pass to a stranger while it has members. */
static void terminate_groups(const struct local_run *run)
{
    struct process *below;
    CLEANUP(ints_clear) struct ints groups = {0};
    int count = processes_below(&below);

    for (int i = 0; i < count; i++)
        if (below[i].group != getpgrp())
            *APPEND(groups.items, groups.count) = below[i].group;
    ints_make_set(&groups);
    for (int i = 0; i < groups.count; i++) {
        if (groups.items[i] > 1 && !has_had_sigterm(run, groups.items[i])) {
            kill(-groups.items[i], SIGTERM);
            kill(-groups.items[i], SIGCONT);
        }
    }
    free(below);
}

/* Kills the keeper's children. Their children then become the keeper's, for the next round. */
static void on_kill_timer(int fd, short what, void *owner)
{
    struct leftovers *self = owner;
    struct process *below;
    int count = processes_below(&below);

    (void)fd, (void)what;
    for (int i = 0; i < count; i++)
        if (below[i].parent == getpid())
            kill(below[i].pid, SIGKILL);
    free(below);
    timer_start(self->kill_timer, self->kill_pause);
    self->kill_pause = MIN(2 * self->kill_pause, LONGEST_PAUSE);
}

void leftovers_end(struct leftovers *self, int grace_ms)
{
    if (self->kill_timer)
        return;
    if (grace_ms && processes_any_child())
        terminate_groups(self->run);
    self->kill_timer = timer_new(self->run->base, on_kill_timer, self);
    self->kill_pause = FIRST_PAUSE;
    timer_start(self->kill_timer, grace_ms / 1e3);
}

void leftovers_clear(struct leftovers *self)
{
    if (self->kill_timer == NULL)
        return;
    event_free(self->kill_timer);
    self->kill_timer = NULL;
    run_files_empty_shared_memory(self->run->files);
}

bool leftovers_have_ended(struct leftovers *self)
{
    if (self->kill_timer == NULL || processes_any_child())
        return false;
    leftovers_clear(self);
    return true;
}
