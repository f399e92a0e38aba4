#include "keeper/run/leftovers.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "keeper/os/processes.h"
#include "ship/archive/digest.h"
#include "transport/local/socket.h"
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

static void finish_attempt(struct leftovers *self)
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
    finish_attempt(self);
    return true;
}

static void on_old_keeper_gone(int fd, short what, void *owner)
{
    struct leftovers *self = owner;

    (void)fd, (void)what;
    watch_close(self->old_keeper);
    self->old_keeper = NULL;
    self->listener = socket_listen(self->address);
    self->resume(self->owner);
}

/* Anyone can read the address, so it must not give away the run's name. */
static char *make_address(const struct local_run *run, const char *host)
{
    CLEANUP_FREE char *key = xasprintf("%s %s", run->spec->name, host);

    return xasprintf("@muster-keeper.%.32s", digest_of(key, strlen(key)).text);
}

static void end_old_keeper(struct leftovers *self, int connection, const char *host)
{
    CLEANUP_FREE char *text =
        xasprintf("muster: %s: ending the ranks that outlived its lost link", host);
    pid_t pid = socket_peer_pid(connection);

    uplink_send(self->run->uplink, &(struct message){.type = MSG_LOG, .log.text = text});
    if (pid > 0) {
        kill(pid, SIGTERM);
        kill(pid, SIGCONT);
    }
    self->old_keeper = watch_readable(self->run->base, connection, on_old_keeper_gone, self);
}

void leftovers_replace_keeper(struct leftovers *self, const char *host, void (*resume)(void *),
                              void *owner)
{
    finish_attempt(self); /* the HNP sends a plan only when none is left */
    if (self->address)
        return;
    self->address = make_address(self->run, host);
    self->resume = resume;
    self->owner = owner;
    int connection = socket_connect(self->address);

    self->listener = connection < 0 ? socket_listen(self->address) : -1;
    if (connection >= 0)
        end_old_keeper(self, connection, host);
}

void leftovers_clear(struct leftovers *self)
{
    finish_attempt(self);
    watch_close(self->old_keeper);
    if (self->address && self->listener >= 0)
        close(self->listener);
    free(self->address);
}
