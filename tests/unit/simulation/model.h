/* The plain model that the HNP is held to: a number of slots for each machine and run, changed as
 * the manual says, and what follows from that for spawns and for a run's end. */
#ifndef MUSTER_TESTS_UNIT_SIMULATION_MODEL_H
#define MUSTER_TESTS_UNIT_SIMULATION_MODEL_H

#include "tests/unit/simulation/elastic.h"

enum {
    FEW_SECONDS = 7
};

/* After a fault, nothing tells the HNP that a new name means a machine which it cannot reach. And
 * the model cannot see what becomes of a spawn whose parent's keeper is gone. */
static bool is_ambiguous(const struct sim *sim, int machine)
{
    for (const struct spawn *spawn = sim->spawns; spawn < sim->spawns + sim->spawn_count; spawn++)
        if (spawn->is_open && spawn->mentions[machine].kind &&
            (sim->procs[spawn->parent].link->closed || sim->procs[spawn->parent].has_lost_keeper))
            return true;
    return sim->machines[machine].was_changed ||
           ((sim->features & ALIASES) && sim->machines[machine].troubled_until);
}

static bool was_troubled(const struct sim *sim, int machine, double since)
{
    return sim->machines[machine].troubled_until >= since;
}

static int slots_now(const struct sim *sim, int run, int machine)
{
    const struct account *account = &sim->accounts[run];

    if (account->slots[machine] != UNSTATED)
        return account->slots[machine];
    return account->has_whole_cluster ? sim->machines[machine].member_slots : 0;
}

/* What the run's slots on the machine are once the spawn has started. */
static int slots_after(const struct sim *sim, const struct spawn *spawn, int machine)
{
    struct mention mention = spawn->mentions[machine];
    int slots = slots_now(sim, spawn->run, machine);

    if (mention.kind == ADJUSTMENT)
        return MAX(0, slots + mention.number);
    if (mention.kind == COUNT && (spawn->adds || slots == 0))
        return mention.number;
    return mention.kind == BARE && slots == 0 ? CORES : slots;
}

static bool is_chosen(struct mention mention)
{
    return mention.kind == BARE || mention.number > 0;
}

static bool names_hosts(const struct spawn *spawn)
{
    for (int machine = 0; machine < MACHINES; machine++)
        if (is_chosen(spawn->mentions[machine]))
            return true;
    return false;
}

static int ranks_charged(const struct sim *sim, int machine)
{
    const struct registry *registry = &sim->world.hnp->registry;
    int count = 0;

    for (int i = 0; i < registry->count; i++)
        count +=
            machine_named(registry->hosts[i]->name) == machine ? registry->hosts[i]->in_use : 0;
    return count;
}

/* Spawns that overlap may take effect in any order, so each keeps the extremes that it could meet.
 */
static void watch_room(struct sim *sim, struct spawn *spawn, int machine)
{
    struct mention mention = spawn->mentions[machine];
    int least = slots_after(sim, spawn, machine), most = least;

    for (const struct spawn *other = sim->spawns; other < sim->spawns + sim->spawn_count; other++) {
        if (other == spawn || !other->is_open || other->run != spawn->run ||
            other->mentions[machine].kind == UNNAMED)
            continue;
        most +=
            other->mentions[machine].kind == BARE ? CORES : MAX(0, other->mentions[machine].number);
    }
    if (is_standing(sim) && sim->machines[machine].most_slots)
        least = MIN(least, sim->machines[machine].member_slots);
    int room = MAX(0, least - ranks_charged(sim, machine));

    if (mention.kind == BARE && spawn->adds)
        room = MAX(room, 1);
    if (mention.kind == COUNT)
        room = MIN(room, mention.number);
    spawn->least_free[machine] = MIN(spawn->least_free[machine], room);
    spawn->most_slots[machine] = MAX(spawn->most_slots[machine], most);
}

static void watch_spawns(struct sim *sim)
{
    for (struct spawn *spawn = sim->spawns; spawn < sim->spawns + sim->spawn_count; spawn++)
        for (int machine = 0; spawn->is_open && machine < MACHINES; machine++)
            watch_room(sim, spawn, machine);
}

static bool brings_own_slot(const struct process *proc)
{
    return proc->origin && proc->origin->adds &&
           proc->origin->mentions[machine_named(proc->link->name)].kind == BARE;
}

/* For a process that has just been planned. A later job may have had its plan first. */
static void check_room(struct sim *sim, const struct process *new)
{
    int machine = machine_named(new->link->name), own = 0, all = 0;

    EACH_PROC (proc, sim) {
        if (!is_living(proc) || proc->killed || machine_named(proc->link->name) != machine)
            continue;
        expect(sim, proc == new || proc->core < 0 || proc->core != new->core,
               "no core is given twice");
        own += proc->run == new->run && proc->job <= new->job && !brings_own_slot(proc);
        all += !brings_own_slot(proc);
    }
    if (brings_own_slot(new) || is_ambiguous(sim, machine))
        return;
    if (is_standing(sim))
        expect(sim,
               all <= sim->machines[machine].most_slots || !sim->machines[machine].member_slots,
               "no member is overfilled");
    else
        expect(sim,
               own <= (new->origin ? new->origin->most_slots[machine]
                                   : slots_now(sim, new->run, machine)),
               "no slot is given twice");
}

/* What --status shows. Only children that brought their own slots may add to it. */
static void check_slots(struct sim *sim, int run, int machine)
{
    const struct hnp *hnp = sim->world.hnp;
    int shown = 0, stated = slots_now(sim, run, machine), may_be_lent = 0;

    for (int i = 0; i < hnp->registry.count; i++)
        if (machine_named(hnp->registry.hosts[i]->name) == machine)
            shown += host_slots(hnp->registry.hosts[i], &hnp->requests);
    for (const struct spawn *spawn = sim->spawns; spawn < sim->spawns + sim->spawn_count; spawn++)
        if (spawn->adds && spawn->mentions[machine].kind == BARE &&
            (spawn->is_open || run_find_job(run_of(client_of(sim, run)->request), spawn->job)))
            may_be_lent += spawn->size;
    expect(sim, shown >= stated && shown <= stated + may_be_lent,
           "a host's slots are what was last stated");
    sim->tally->slot_checks += stated > 0 && may_be_lent == 0;
}

static void grant(struct sim *sim, const struct spawn *spawn)
{
    struct account *account = &sim->accounts[spawn->run];

    for (int machine = 0; machine < MACHINES; machine++) {
        struct mention mention = spawn->mentions[machine];
        int before = slots_now(sim, spawn->run, machine), after = slots_after(sim, spawn, machine);
        bool sets = spawn->adds && mention.kind >= COUNT;

        if (!sets && account->has_whole_cluster && sim->machines[machine].member_slots &&
            mention.kind && before == 0)
            account->slots[machine] = UNSTATED;
        else if (sets || after != before)
            account->slots[machine] = after;
        sim->tally->retirements += before > 0 && after == 0;
        if (!is_standing(sim) && !is_ambiguous(sim, machine))
            check_slots(sim, spawn->run, machine);
    }
}

static bool is_barred(const struct sim *sim, const struct spawn *spawn)
{
    return (sim->features & GUARDED) &&
           (spawn->mentions[FORBIDDEN].kind || is_chosen(spawn->mentions[HEAD]));
}

/* `why` is what the parent is told. It begins with the host, if one is at fault. */
static bool has_own_cause(const struct sim *sim, const struct spawn *spawn, const char *why)
{
    const struct process *parent = &sim->procs[spawn->parent];
    bool is_named = names_hosts(spawn);
    int room = 0;

    if (spawn->is_doomed || is_barred(sim, spawn) || !is_living(parent) || parent->killed ||
        sim->accounts[spawn->run].is_killed)
        return true;
    if (strstr(why, "--network ssh")) {
        sim->tally->walled_spawns++;
        return !parent->has_tunnel && (sim->walled >= 0 || sim->fault_odds);
    }
    for (int machine = 0; machine < MACHINES; machine++) {
        bool is_troubled = was_troubled(sim, machine, spawn->asked_at);
        bool is_blamed = why[0] == 'n' && machine_named(why) == machine;

        if (is_named ? is_chosen(spawn->mentions[machine]) && is_troubled
                     : is_blamed && is_troubled)
            return true;
        if (!is_troubled && !is_ambiguous(sim, machine) &&
            (!is_named || is_chosen(spawn->mentions[machine])))
            room += spawn->least_free[machine];
    }
    return room < (spawn->is_soft ? 1 : spawn->size);
}

static void model_answer(struct sim *sim, struct spawn *spawn, const struct message *reply)
{
    watch_spawns(sim);
    spawn->is_open = false;
    expect(sim, reply->status != REPLY_OK || !is_barred(sim, spawn), "a barred spawn fails");
    sim->tally->barred_spawns += is_barred(sim, spawn);
    if (reply->status == REPLY_OK)
        grant(sim, spawn);
    else
        expect(sim, has_own_cause(sim, spawn, reply->problem),
               "a spawn fails only for a cause of its own");
    ++*(reply->status == REPLY_OK ? &sim->tally->spawns_done : &sim->tally->spawns_refused);
    watch_spawns(sim);
}

static void model_spawn(struct sim *sim, struct spawn *spawn)
{
    spawn->is_open = true;
    spawn->asked_at = sim->world.now;
    for (int machine = 0; machine < MACHINES; machine++) {
        struct mention mention = spawn->mentions[machine];
        struct machine *named = &sim->machines[machine];

        spawn->least_free[machine] = INT_MAX;
        if (mention.kind == ADJUSTMENT)
            named->most_slots += MAX(0, mention.number);
        else if (mention.kind && (spawn->adds ? mention.kind == COUNT || !named->member_slots
                                              : !named->member_slots))
            named->most_slots += mention.kind == BARE ? CORES : mention.number;
    }
    watch_spawns(sim);
}

/* What is behind a closed link is its daemon's to end. */
static void check_restart(struct sim *sim, int run)
{
    struct account *account = &sim->accounts[run];

    expect(sim, account->rewinds > 0 && !account->has_lost_input,
           "each attempt reads stdin from its start");
    account->rewinds = 0;
    EACH_PROC (proc, sim)
        expect(sim, proc->run != run || !is_living(proc), "no rank outlives its attempt");
    for (const struct node *node = sim->nodes; node < sim->nodes + sim->node_count; node++)
        expect(sim, node->run != run || node->link->closed || !node->has_leftovers,
               "no child of a rank outlives its attempt");
    sim->tally->restarts++;
}

/* A run's first job, or its restart, begins with what the command line states. */
static void model_first_job(struct sim *sim, int run, const struct job_message *job)
{
    struct account *account = &sim->accounts[run];
    const char *needs = strstr(client_said(client_of(sim, run)), "this job needs ");

    if (job->job <= account->last_job)
        return;
    if (account->last_job)
        check_restart(sim, run);
    account->last_job = job->job;
    account->attempt_since = sim->world.now;
    account->is_killed = false;
    memcpy(account->slots, account->listed, sizeof account->slots);
    if (account->size == 0)
        account->size =
            needs ? (int)strtol(needs + strlen("this job needs "), NULL, 10) : job->size;
    check_size(sim, run, job->size);
    account->attempt++;
}

static void model_submit(struct sim *sim, int run)
{
    struct account *account = &sim->accounts[run];
    const struct map_request *request = &client_of(sim, run)->options->run.request;
    struct named_hosts hosts;
    struct error err;

    account->full_at = account->needy_at = sim->world.now;
    account->since = account->busy_at = sim->world.now;
    assert_int_equal(request_hosts(request, NULL, &hosts, &err), 0);
    account->has_whole_cluster = hosts.count == 0;
    for (int machine = 0; machine < MACHINES; machine++)
        account->listed[machine] = account->slots[machine] = UNSTATED;
    for (int i = 0; i < hosts.count; i++)
        account->listed[machine_named(hosts.items[i].name)] = hosts.items[i].slots.stated;
    named_hosts_clear(&hosts);
}

/* Open spawns add to what the member has when they start. */
static int slots_to_come(const struct sim *sim, int machine)
{
    int count = 0;

    for (const struct spawn *spawn = sim->spawns; spawn < sim->spawns + sim->spawn_count; spawn++)
        if (spawn->is_open && spawn->mentions[machine].kind == ADJUSTMENT)
            count += MAX(0, spawn->mentions[machine].number);
    return count;
}

/* For --start, --add-host and --remove-host, once they have returned. */
static void settle_command(struct sim *sim, struct account *account, const struct client *client)
{
    bool has_cause =
        client->options->mode != MODE_ADD_HOST || account->is_killed || sim->world.hnp->stopping;

    for (int i = 0; i < MACHINES; i++) {
        struct machine *machine = &sim->machines[i];

        if (account->listed[i] == UNSTATED)
            continue;
        has_cause |= was_troubled(sim, i, account->since);
        if (client->status)
            continue;
        machine->member_slots = client->options->mode == MODE_REMOVE_HOST ? 0 : account->listed[i];
        machine->most_slots =
            MAX(machine->most_slots, machine->member_slots + slots_to_come(sim, i));
        if (machine->member_slots == 0)
            machine->troubled_until = MAX(machine->troubled_until, sim->world.now);
    }
    expect(sim, client->status == 0 || has_cause, "--add-host adds a host that answers");
    account->is_settled = true;
}

static void check_members(struct sim *sim)
{
    const struct registry *registry = &sim->world.hnp->registry;
    int slots[MACHINES] = {0}, links[MACHINES] = {0};

    for (int i = 0; i < registry->count; i++) {
        const struct host *host = registry->hosts[i];
        int machine = machine_named(host->name);

        slots[machine] += host->member ? host_slots_count(&host->slots, host->topology) : 0;
        if (host->leaving && host->link) /* no spawn may add it until it has left */
            sim->machines[machine].troubled_until =
                MAX(sim->machines[machine].troubled_until, sim->world.now + 1);
        links[machine] +=
            host->link && host->state == HOST_UP && host->link->boot == sim->machines[machine].boot;
        expect(sim, links[machine] <= 1, "a machine is one host under all its names");
    }
    for (int machine = 0; machine < MACHINES; machine++)
        expect(sim,
               is_ambiguous(sim, machine) || slots[machine] == sim->machines[machine].member_slots,
               "a member's slots are what was last stated");
}

/* A host still has output while the word that its ranks are over has not arrived. */
static void check_end_is_near(struct sim *sim, int run)
{
    struct account *account = &sim->accounts[run];
    bool is_busy = !client_of(sim, run)->request->closing;

    for (const struct node *node = sim->nodes; node < sim->nodes + sim->node_count; node++)
        is_busy |= node->run == run && !node->link->closed &&
                   (node->plans_drained < node->plans || node->link->delivered < node->last_news);
    account->lost_keeper_at_end |= client_of(sim, run)->request->closing && sim->fault_odds &&
                                   client_of(sim, run)->request->status == 0;
    if (is_busy)
        account->busy_at = sim->world.now;
    expect(sim, sim->world.now < account->busy_at + FEW_SECONDS,
           "a run ends soon after its last rank");
}

static void check_retired_leave(struct sim *sim, struct account *account)
{
    const struct request *request = client_of(sim, 1)->request;
    const struct job *first =
        request && run_of(request) ? TAILQ_FIRST(&run_of(request)->jobs) : NULL;
    bool is_wanted[MACHINES],
        is_restarting = (first && !first->spawned && first->phase < JOB_STARTING) ||
                        (request && run_of(request) && !run_of(request)->attempts.has_job);

    for (int machine = 0; machine < MACHINES; machine++) {
        is_wanted[machine] = account->slots[machine] != 0 || ranks_charged(sim, machine) ||
                             is_restarting || is_ambiguous(sim, machine) ||
                             was_troubled(sim, machine, sim->world.now);
        for (const struct spawn *spawn = sim->spawns; spawn < sim->spawns + sim->spawn_count;
             spawn++)
            is_wanted[machine] |= spawn->is_open && spawn->mentions[machine].kind;
        if (is_wanted[machine])
            account->wanted_at[machine] = sim->world.now;
    }
    for (struct link **link = sim->world.links; link < sim->world.links + sim->world.link_count;
         link++)
        expect(sim,
               (*link)->closed ||
                   sim->world.now < account->wanted_at[machine_named((*link)->name)] + FEW_SECONDS,
               "a retired host's daemon leaves");
}

static int count_ranks(const struct run *run, const struct host *host, int *load)
{
    int count = 0;

    EACH (job, &run->jobs) {
        for (int rank = 0; job->map && rank < job->map->rank_count; rank++) {
            if (job_host_of(job, rank) == host && job->ranks[rank].state != RANK_EXITED) {
                count++;
                map_charge(&job->map->ranks[rank], load, +1);
            }
        }
    }
    return count;
}

/* The model relies on these counts. */
static void check_ledger(struct sim *sim, const struct host *host)
{
    int load[CORES] = {0}, in_use = 0;

    EACH (request, &sim->world.hnp->requests.all) {
        int count = run_of(request) ? count_ranks(run_of(request), host, load) : 0;

        expect(sim, ranks_on_host(request, host) == count, "a run's ledger counts its ranks");
        in_use += count;
    }
    expect(sim, host->in_use == in_use && (host->state == HOST_UP || in_use == 0),
           "a host counts its ranks");
    expect(sim, sim->was_cut_for_good || !host->problem || !strstr(host->problem, "silent for"),
           "a short outage is survived");
    for (int core = 0; host->topology && core < CORES; core++)
        expect(sim, host->load[core] == load[core] && load[core] <= 1, "a host counts its cores");
}

/* Only a stall makes a simulated run ask for its own stacks. */
static void model_stall(struct sim *sim, int run)
{
    expect(sim, sim->world.now >= sim->accounts[run].attempt_since + STALL_SECONDS,
           "each attempt has the whole --stall-timeout");
    expect(sim, !client_of(sim, run)->request->stopped, "a stopped run does not stall");
    sim->tally->stalls++;
}

static void check_watchers(struct sim *sim, int run)
{
    const struct account *account = &sim->accounts[run];
    const struct client *client = client_of(sim, run);

    if (client->options->mode == MODE_TOP)
        expect(sim, sim->world.now < account->since + FEW_SECONDS, "--top waits for no host");
    if (client->options->run.stall_timeout > 0 && !sim->fault_odds && account->last_job &&
        !client->request->killed && !client->request->closing &&
        TAILQ_FIRST(&run_of(client->request)->jobs) &&
        TAILQ_FIRST(&run_of(client->request)->jobs)->phase >= JOB_STARTING)
        expect(sim,
               sim->world.now <
                   account->attempt_since + STALL_SECONDS + SLOW_FILES_SECONDS + FEW_SECONDS,
               "a silent job is ended");
}

/* After every step. */
static void check_cleaned_up(struct sim *sim, int run)
{
    for (struct node *node = sim->nodes; node < sim->nodes + sim->node_count; node++) {
        if (node->run != run || node->link->closed ||
            (node->is_done && node->link->delivered >= node->done_at))
            continue;
        expect(sim, node->is_clean, "a run waits for each host that has something to clean up");
        sim->tally->clean_ends++;
    }
}

static void model_check(struct sim *sim)
{
    for (int run = 1; run <= sim->world.client_count; run++) {
        struct account *account = &sim->accounts[run];
        const struct client *client = client_of(sim, run);

        if (client->request == NULL && !sim->fault_odds)
            check_cleaned_up(sim, run);
        if (client->request) {
            check_end_is_near(sim, run);
            check_watchers(sim, run);
            check_growth(sim, run);
            check_patience(sim, run);
        } else if (!account->is_settled && account->target) {
            settle_change(sim, account, client);
        } else if (!account->is_settled && client->options->mode != MODE_RUN) {
            settle_command(sim, account, client);
        }
    }
    for (int i = 0; i < sim->world.hnp->registry.count; i++)
        check_ledger(sim, sim->world.hnp->registry.hosts[i]);
    check_members(sim);
    if (!is_standing(sim))
        check_retired_leave(sim, &sim->accounts[1]);
    watch_spawns(sim);
}

#endif
