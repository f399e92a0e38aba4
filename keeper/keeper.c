#include "keeper/keeper.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "keeper/debug/debuggers.h"
#include "keeper/files/sshfs.h"
#include "keeper/os/processes.h"
#include "keeper/os/signals.h"
#include "keeper/pmix/service.h"
#include "keeper/stdio/output.h"
#include "keeper/supervisor.h"
#include "util/alloc.h"
#include "util/os/clock.h"
#include "util/os/events.h"
#include "util/os/old_glibc.h"
#include "util/status.h"

enum {
    SOCKET_FD = STDERR_FILENO + 1,

    LINGER_MS = 500,       /* for the ranks' children to finish writing */
    LINGER_BYTES = 4 << 20 /* up to this much, waiting for credit extends LINGER_MS */
};

enum keeper_stage {
    KEEPER_IDLE,
    KEEPER_RUNNING,
    KEEPER_KILLING,    /* the run is cut short, and ranks are still alive */
    KEEPER_LINGERING,  /* the ranks have exited; their children may finish writing */
    KEEPER_COLLECTING, /* no process is left; results are being sent to the HNP */
    KEEPER_DRAINING,   /* all is cleaned up; the last output awaits credit */
};

struct keeper {
    struct event_base *base;
    struct uplink uplink;
    struct local_host host;
    struct run_files *files;
    struct event *linger;
    enum keeper_stage stage;
    struct supervisor *supervisor; /* NULL while idle */
    bool killed;                   /* the whole run has been told to die */
};

static void clean_up(struct keeper *keeper)
{
    keeper->stage = KEEPER_COLLECTING;
    event_del(keeper->linger);
    supervisor_stop_tracing(keeper->supervisor); /* or traced processes could not be reaped */

    if (!keeper->supervisor->run->spec->keep_detached || keeper->killed)
        processes_kill_children(&(struct ints){0});
    else if (processes_any_child())
        run_files_note_detached(keeper->files);
    if (keeper->supervisor->pmix)
        pmix_service_end(keeper->supervisor->pmix);
    receiver_clear(&keeper->supervisor->receiver);
    output_pipes_seal(keeper->supervisor->output);
}

static void clear_files_if_due(struct keeper *keeper)
{
    struct run_directory *directory = keeper->supervisor->directory;

    if (keeper->stage != KEEPER_DRAINING)
        supervisor_advance_directory(keeper->supervisor, keeper->stage == KEEPER_COLLECTING);
    if (keeper->stage != KEEPER_COLLECTING || (directory && !directory_is_over(directory)))
        return;
    if (directory)
        directory_close(directory);
    run_files_clear(keeper->files);
    run_files_unlock(keeper->files);
    keeper->stage = KEEPER_DRAINING;
}

/* A wrapper script dies of SIGTERM at once, while the program in it may still be saving. */
static bool awaits_grace(const struct keeper *keeper)
{
    return local_run_grace_end(keeper->supervisor->run) > clock_seconds();
}

/* Moves through the stages as far as is now possible. Returns true once the run is over, or, for an
 * idle keeper, once the daemon is gone. */
static bool advance(struct keeper *keeper)
{
    bool cut_off = keeper->uplink.wire == NULL;

    if (keeper->stage == KEEPER_IDLE)
        return cut_off;
    supervisor_report_drained(keeper->supervisor);
    if (keeper->stage == KEEPER_KILLING && keeper->supervisor->run->living.count == 0 &&
        !awaits_grace(keeper)) {
        keeper->stage = KEEPER_LINGERING;
        output_pipes_mark(keeper->supervisor->output);
        timer_start(keeper->linger, LINGER_MS / 1e3);
    }
    if (keeper->stage == KEEPER_LINGERING &&
        (cut_off || output_pipes_is_over(keeper->supervisor->output)))
        clean_up(keeper);
    clear_files_if_due(keeper);
    return keeper->stage == KEEPER_DRAINING &&
           (cut_off || output_pipes_is_over(keeper->supervisor->output));
}

static void on_linger_over(int fd, short what, void *owner)
{
    struct keeper *keeper = owner;

    (void)fd, (void)what;
    if (!keeper->killed && output_pipes_was_held_back(keeper->supervisor->output, LINGER_BYTES))
        timer_start(keeper->linger, LINGER_MS / 1e3);
    else
        clean_up(keeper);
}

/* Kills the ranks that are left; advance() does the rest. */
static void end_run(struct keeper *keeper)
{
    if (keeper->stage != KEEPER_RUNNING)
        return;
    keeper->stage = KEEPER_KILLING;
    supervisor_kill(keeper->supervisor, 0, keeper->supervisor->run->spec->grace_ms);
}

/* Ends the run after a failure of the keeper's own. The uplink is closed, so the HNP gets one
 * report from the daemon and none for each rank. */
static void give_up(struct keeper *keeper, const char *why)
{
    if (keeper->stage != KEEPER_IDLE)
        run_files_note_failure(keeper->files, why);
    uplink_close(&keeper->uplink);
    keeper->killed = true;
    end_run(keeper);
}

static void begin_run(struct keeper *keeper, int id, struct message *message)
{
    keeper->stage = KEEPER_RUNNING;
    uplink_init(&keeper->uplink, keeper->uplink.wire, id);
    keeper->uplink.messages = 1;
    keeper->supervisor = supervisor_create(
        local_run_create(keeper->base, &keeper->uplink, keeper->files, keeper->host, message));
}

/* Leaves the keeper as it was before the run. */
static void forget_run(struct keeper *keeper)
{
    supervisor_free(keeper->supervisor);
    uplink_init(&keeper->uplink, keeper->uplink.wire, 0);
    keeper->supervisor = NULL;
    keeper->stage = KEEPER_IDLE;
    keeper->killed = false;
}

static int take_message(void *owner, struct message *message, struct error *err)
{
    struct keeper *keeper = owner;

    if (message->type == MSG_END) {
        end_run(keeper);
        return 0;
    }
    if (message->type == MSG_PLAN && keeper->stage != KEEPER_RUNNING)
        return fail(err, "the keeper got a plan for a job that it does not know");
    if (message->type == MSG_KILL && message->kill.job == 0)
        keeper->killed = !message->kill.restarts;
    return supervisor_take_message(keeper->supervisor, message, err);
}

static int take_packet(void *owner, const struct packet *packet, struct error *err)
{
    struct keeper *keeper = owner;
    bool brings_files = packet->kind == FRAME_FILES && packet->type != PACKET_CREDIT &&
                        packet->type != PACKET_CLOSE;

    if (brings_files && keeper->stage != KEEPER_RUNNING) /* MSG_END has overtaken the packet */
        return 0;
    if (packet->type != PACKET_OPEN)
        return stream_dispatch(&keeper->uplink.hnp, packet, err);
    if (packet->kind == FRAME_FILES)
        receiver_open(&keeper->supervisor->receiver, packet);
    else if (packet->kind == FRAME_TERMINAL)
        debuggers_open(supervisor_debuggers(keeper->supervisor), packet);
    return 0;
}

/* Frames for its last run may still be on their way, and are dropped. */
static void on_frame(void *owner, const struct frame *frame)
{
    static const struct peer_handler handler = {take_message, take_packet};
    struct keeper *keeper = owner;
    struct message message;
    struct error err;

    if (frame->run == keeper->uplink.run) {
        keeper->uplink.messages +=
            frame->kind == FRAME_MESSAGE && keeper->uplink.messages < INT_MAX;
        if (peer_take_frame(&keeper->uplink.hnp, frame, &handler, keeper, &err) < 0)
            give_up(keeper, err.text);
    } else if (keeper->stage == KEEPER_IDLE && frame->kind == FRAME_MESSAGE &&
               message_from_frame(frame, &message, &err) == 0) {
        if (message.type == MSG_RUN)
            begin_run(keeper, frame->run, &message);
        message_release(&message);
    }
}

static void on_closed(void *owner, const char *why)
{
    give_up(owner, why ? why : "the keeper lost its daemon");
}

static void on_signal(int fd, short what, void *owner)
{
    struct keeper *keeper = owner;
    int number = signals_next(fd), status;
    struct rusage used;

    (void)what;
    if (number == SIGNAL_REPLACED && keeper->supervisor) {
        supervisor_kill(keeper->supervisor, 0, 0);
        give_up(keeper, "another keeper has taken its place");
    }
    if (number == SIGHUP || number == SIGTERM)
        give_up(keeper, number == SIGHUP ? "the keeper got SIGHUP" : "the keeper got SIGTERM");
    for (pid_t pid; (pid = wait4(-1, &status, WNOHANG, &used)) > 0;)
        if (keeper->supervisor)
            supervisor_reap(keeper->supervisor, pid, status, &used);
    if (keeper->supervisor)
        supervisor_report_drained(keeper->supervisor); /* now, to share the last exit's packet */
}

/* In a session of its own, the keeper outlives a signal to the daemon's group. */
static void detach_from_daemon(int fd, int mount_fd)
{
    setsid();
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    int mount_copy = mount_fd < 0 ? -1 : fcntl(mount_fd, F_DUPFD, MOUNT_FD + 1);

    if (fd != SOCKET_FD)
        dup3(fd, SOCKET_FD, O_CLOEXEC);
    if (mount_copy >= 0)
        dup3(mount_copy, MOUNT_FD, O_CLOEXEC);
    closefrom((mount_copy < 0 ? SOCKET_FD : MOUNT_FD) + 1);
}

/* Waits for the daemon to hang up first, lest a write of its own fail before it has read all. */
static void disconnect(struct wire *wire)
{
    char unwanted[4096];

    wire_flush(wire, INT_MAX / 1000.0);
    shutdown(SOCKET_FD, SHUT_WR);
    fcntl(SOCKET_FD, F_SETFL, 0);
    while (read(SOCKET_FD, unwanted, sizeof unwanted) > 0)
        continue;
}

static bool has_loaded_libpmix(const struct keeper *keeper)
{
    return keeper->supervisor && keeper->supervisor->pmix &&
           pmix_service_is_started(keeper->supervisor->pmix);
}

static void serve(struct keeper *keeper)
{
    for (;;) {
        while (!advance(keeper))
            event_base_loop(keeper->base, EVLOOP_ONCE);
        if (keeper->supervisor)
            supervisor_close_spool(keeper->supervisor);
        /* libpmix's state and faults, mounts, and any child that is left must not meet another run.
         */
        if (!keeper->uplink.wire || has_loaded_libpmix(keeper) || processes_any_child() ||
            keeper->supervisor->run->has_own_mounts || keeper->supervisor->run->spec->mounts)
            return;
        forget_run(keeper);
        uplink_send(&keeper->uplink, &(struct message){.type = MSG_DONE});
    }
}

_Noreturn void keeper_main(int fd, int mount_fd, struct local_host host, struct run_files *files)
{
    static const struct wire_handler handler = {on_frame, on_closed};
    struct keeper keeper = {.host = host, .files = files};

    detach_from_daemon(fd, mount_fd);
    keeper.base = must_have(event_base_new());
    uplink_init(&keeper.uplink, wire_open(keeper.base, SOCKET_FD, SOCKET_FD, &handler, &keeper), 0);
    keeper.linger = timer_new(keeper.base, on_linger_over, &keeper);
    struct event *signals = signals_watch(keeper.base, on_signal, &keeper);

    serve(&keeper);
    int status = files->cause.text[0] ? STATUS_FAILED : 0;
    if (keeper.uplink.wire)
        disconnect(keeper.uplink.wire);
    if (has_loaded_libpmix(&keeper))
        _exit(status); /* its threads still run, and stopping them gains nothing */
    if (keeper.stage != KEEPER_IDLE)
        forget_run(&keeper);
    uplink_close(&keeper.uplink);
    event_free(keeper.linger);
    watch_close(signals);
    event_base_free(keeper.base);
    exit(status);
}
