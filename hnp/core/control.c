#include "hnp/core/control.h"

#include <signal.h>

#include "hnp/core/node.h"
#include "hnp/core/outcome.h"
#include "hnp/core/output.h"
#include "hnp/core/post.h"
#include "util/status.h"

static const double SECONDS_TO_PAUSE = 2;

/* Ctrl-Z stops a direct run's HNP too, which its daemons must not take for a lost link. */
static void set_stopped(struct run *run, bool stopped)
{
    if (run->stopped == stopped)
        return;
    run->stopped = stopped;
    run->stop_confirmed = false;
    run->stopped_at = run->head->now;
    posts_send(run, &(struct message){.type = MSG_SIGNAL, .signal = {stopped ? SIGSTOP : SIGCONT}});
    if (run->head->settings.cluster == NULL)
        nodes_pause(run->head, stopped);
}

void run_confirm_stop(struct run *run)
{
    if (!run->stopped || run->stop_confirmed ||
        (run->head->pausing_nodes && !head_is_due(run->head, run->stopped_at + SECONDS_TO_PAUSE)))
        return;
    run->stop_confirmed = true;
    run_tell(run, &(struct message){.type = MSG_STOPPED});
}

static void take_signal(struct run *run, const struct message *message)
{
    int signal = message->signal.number;

    if (signal == SIGINT || signal == SIGTERM || signal == SIGHUP)
        run_interrupt(run, signal);
    else if (signal == SIGTSTP || signal == SIGCONT)
        set_stopped(run, signal == SIGTSTP);
    else
        posts_send(run, message);
}

void head_client_frame(struct run *run, const struct frame *frame)
{
    struct message message;
    struct error err;

    if (frame->kind == FRAME_STDIN && (long)frame->data.size <= run->stdin_credit) {
        input_forward(run, frame);
        return;
    }
    if (frame->kind != FRAME_MESSAGE || message_from_frame(frame, &message, &err) < 0) {
        run_fail(run, STATUS_REFUSED, "the client broke the protocol");
        return;
    }
    if (message.type == MSG_CREDIT)
        output_written(run, &message.credit);
    else
        head_stir(run->head);
    if (message.type == MSG_SIGNAL)
        take_signal(run, &message);
    if (message.type == MSG_EXIT)
        run_abandon(run, message.exit.status);
    message_release(&message);
}

void head_client_lost(struct run *run)
{
    head_stir(run->head);
    run->client_lost = true;
    run_abandon(run, STATUS_SIGNAL_BASE + SIGHUP);
}
