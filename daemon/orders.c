#include "daemon/orders.h"

#include <signal.h>

#include "daemon/job.h"
#include "daemon/pmi/server.h"
#include "daemon/pmix/host.h"
#include "daemon/start/launch.h"
#include "daemon/start/preload.h"
#include "daemon/start/probe.h"
#include "daemon/stdio/outlet.h"

static void kill_jobs(struct keeper *keeper, const struct kill_message *order)
{
    struct local_job *job;

    keeper->killed |= order->job == 0;
    TAILQ_FOREACH (job, &keeper->jobs, link)
        if (order->job == 0 || order->job == job->spec->job)
            local_job_kill(job, order->grace_ms);
}

static void signal_ranks(struct keeper *keeper, int number)
{
    struct local_job *job;

    if (number == SIGSTOP || number == SIGCONT)
        keeper->paused = number == SIGSTOP;
    TAILQ_FOREACH (job, &keeper->jobs, link) {
        local_job_signal(job, number);
        if (number == SIGCONT && job->launch)
            launch_resume(job->launch);
    }
}

static void take_plan(struct keeper *keeper, struct message *message)
{
    struct local_job *job = local_job_numbered(keeper, message->plan.job);
    struct error err;

    keeper->plans++;
    if (job == NULL || keeper->stage != KEEPER_RUNNING)
        keeper_give_up(keeper, "the keeper got a plan for a job that it does not know");
    else if (local_job_take_plan(job, message, &err) < 0)
        keeper_give_up(keeper, err.text);
    else
        launch_begin(job);
}

static void forget(struct keeper *keeper, const char *name)
{
    struct local_job *job = local_job_named(keeper, name);

    if (job && job->unfinished == 0)
        local_job_free(job);
}

static void release(struct keeper *keeper, const struct message *message)
{
    struct local_job *job = local_job_numbered(keeper, message->release.job);

    if (job && job->pmi)
        pmi_server_release(job->pmi, message->data, message->release.partial);
}

static void fetch(struct keeper *keeper, const struct message *message)
{
    if (keeper->pmix)
        pmix_host_fetch(keeper->pmix, message->id, &message->fetch);
    else
        uplink_answer(&keeper->uplink, message->id, REPLY_NOT_FOUND, NULL);
}

void orders_obey(struct keeper *keeper, struct message *message)
{
    switch (message->type) {
    case MSG_JOB:
        if (local_job_named(keeper, message->job.name) == NULL)
            local_job_create(keeper, message);
        break;
    case MSG_PLAN:
        take_plan(keeper, message);
        break;
    case MSG_FORGET:
        forget(keeper, message->text.text);
        break;
    case MSG_SIGNAL:
        signal_ranks(keeper, message->signal.number);
        break;
    case MSG_KILL:
        kill_jobs(keeper, &message->kill);
        break;
    case MSG_FILE:
        preload_store(keeper, message);
        break;
    case MSG_PROBE:
        probe_answer(keeper, message);
        break;
    case MSG_END:
        keeper_end_run(keeper);
        break;
    case MSG_RELEASE:
        release(keeper, message);
        break;
    case MSG_FETCH:
        fetch(keeper, message);
        break;
    case MSG_CREDIT:
        outlet_credit(keeper->outlet, message->credit.stream, message->credit.bytes);
        break;
    case MSG_REPLY:
        uplink_take_reply(&keeper->uplink, message);
        break;
    default:
        keeper_give_up(keeper, "the keeper got a message that is not meant for it");
    }
}
