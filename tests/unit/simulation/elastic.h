/* What the HNP promises when hosts come and go: the sizes and the hosts of later attempts. */
#ifndef MUSTER_TESTS_UNIT_SIMULATION_ELASTIC_H
#define MUSTER_TESTS_UNIT_SIMULATION_ELASTIC_H

#include "hnp/report/facts.h"
#include "tests/unit/simulation/state.h"
#include "util/status.h"

enum {
    SECONDS_TO_RESIZE = 11,
    LONGEST_SILENCE = 2 * LINK_TIMEOUT /* until a host is given up, with the heartbeat's phase */
};

static const struct run *run_numbered(const struct sim *sim, int run)
{
    const struct request *request = client_of(sim, run)->request;

    return request ? run_of(request) : NULL;
}

static void check_size(struct sim *sim, int run, int size)
{
    struct account *account = &sim->accounts[run];
    struct size_range range = run_size_range(run_numbered(sim, run));

    if (!client_of(sim, run)->options->run.is_elastic) {
        expect(sim, size == account->size, "a job's size is fixed once");
        return;
    }
    expect(sim, size >= range.least && size <= range.most, "a job's size is within MIN:MAX");
    sim->tally->grown += account->attempt && size > account->size;
    sim->tally->shrunk += account->attempt && size < account->size;
    account->size = size;
}

/* For the plan of a first job. */
static void check_attempt(struct sim *sim, const struct node *node, const struct plan_message *plan)
{
    struct account *account = &sim->accounts[node->run];
    const char *count = env_get(&plan->variables, "MUSTER_RESTART_COUNT");
    int machine = machine_named(node->link->name);
    double removed_at = account->removed_at[machine];

    expect(sim, !count || strtol(count, NULL, 10) == account->attempt - 1,
           "attempts are counted as they start");
    expect(sim, removed_at == 0 || removed_at >= account->killed_at,
           "a removed host gets no later attempt");
    sim->tally->moved +=
        account->attempt > 1 && account->listed[machine] == UNSTATED && !account->has_whole_cluster;
    EACH_PROC (proc, sim)
        if (count && proc->run == node->run && !proc->dead && proc->link->closed &&
            strcmp(proc->link->name, node->link->name) == 0) {
            expect(sim, node->has_ended_predecessor || proc->was_succeeded,
                   "ranks that outlive their link are ended before new ones start");
        }
}

static void hear_recover(struct sim *sim, struct node *node, const struct message *request)
{
    expect(sim, node->plans == 0 && !node->has_ended_predecessor,
           "a keeper's predecessor is ended first");
    node->has_ended_predecessor = true;
    sim->tally->successions++;
    EACH_PROC (proc, sim)
        proc->was_succeeded |=
            proc->run == node->run && strcmp(proc->link->name, node->link->name) == 0;
    link_say(node->link, node->run,
             &(struct message){MSG_RECOVER, request->id, .is_reply = true, .recovered = {0}});
}

/* Commands that overlap may take effect in either order, so the model trusts only the last. */
static int note_change(struct sim *sim, int run, int machine)
{
    sim->machines[machine].was_changed = true;
    sim->accounts[run].removed_at[machine] = 0;
    return ++sim->accounts[run].changes[machine];
}

static void settle_change(struct sim *sim, struct account *command, const struct client *client)
{
    struct account *target = &sim->accounts[command->target];

    if (client->status == 0 && client->options->mode == MODE_REMOVE_HOST && command->turn == 1 &&
        target->changes[command->machine] == 1 && !(sim->features & ALIASES))
        target->removed_at[command->machine] = sim->world.now;
    sim->tally->changes += client->status == 0;
    command->is_settled = true;
}

/* Slots that the run was given, on hosts that have been well for long. */
static int settled_slots(const struct sim *sim, const struct run *run)
{
    const struct registry *registry = &sim->world.hnp->registry;
    int slots = 0;

    for (int i = 0; i < registry->count; i++) {
        const struct host *host = registry->hosts[i];

        if (host->state == HOST_UP && !host->is_reconnecting && !host->pinged_at)
            slots += ledger_slots(&run->ledger, &ledger_get(&run->ledger, host)->given, host);
    }
    return slots;
}

static void check_growth(struct sim *sim, int number)
{
    struct account *account = &sim->accounts[number];
    const struct run *run = run_numbered(sim, number);
    const struct job *job = run ? run_first_job(run) : NULL;
    bool is_steady = job && job->phase == JOB_RUNNING && !job_is_killing(job) && !job->finalized &&
                     job->living == job->map->rank_count && !job->request->stopped;

    if (!is_steady || is_standing(sim) || !run->request.spec->is_elastic ||
        job->living >= MIN(run_size_range(run).most, settled_slots(sim, run)))
        account->full_at = sim->world.now;
    expect(sim, sim->world.now < account->full_at + SECONDS_TO_RESIZE,
           "a job grows to the slots that there are");
}

/* A run that has room elsewhere does not wait out --reconnect. */
static void check_patience(struct sim *sim, int number)
{
    const struct run *run = run_numbered(sim, number);

    if (run == NULL || !run->request.spec->is_elastic || run->request.interrupted ||
        is_standing(sim) || settled_slots(sim, run) < run_size_range(run).least) {
        sim->accounts[number].needy_at = sim->world.now;
        return;
    }
    EACH_KEEPER (keeper, &run->request.keepers)
        expect(sim,
               !keeper->host->is_reconnecting || !ranks_on_host(&run->request, keeper->host) ||
                   sim->world.now < MAX(keeper->host->link->since, sim->accounts[number].needy_at) +
                                        LONGEST_SILENCE,
               "a silent host is given up if the job can do without it");
}

static void check_last_words(struct sim *sim, int run)
{
    struct client *client = client_of(sim, run);
    const struct account *account = &sim->accounts[run];
    const char *said = client_said(client);
    bool has_waited = strstr(said, "(--restart-wait) for"),
         was_cut_short = account->has_lost_input || account->was_disturbed;

    if (client->options->run.is_elastic && account->attempt && client->status == STATUS_HOST_LOST &&
        !(sim->features & (WITH_FT | KEEP_GOING)))
        expect(sim, has_waited || was_cut_short || account->lost_keeper_at_end,
               "no lost host ends a job of variable size");
    expect(sim, !strstr(said, "(3 of 2)"), "restarts are bounded");
    expect(sim,
           client->status || !account->was_ended || account->attempt_since >= account->was_ended,
           "a job that was ended for a resize starts again");
    sim->tally->waits += strstr(said, "the job is waiting for") != NULL;
    sim->tally->long_waits += has_waited;
    sim->tally->spared += strstr(said, "can do without it") != NULL;
}

#endif
