/* Drives the HNP's core through seeded random orders of spawns, exits, added and retired hosts,
 * fences, names, files, signals, outages and reboots. Each world draws a set of features, and is
 * checked against simulation/model.h after every event. SIMULATION_SEEDS sets how many worlds each
 * test runs, and SIMULATION_FIRST_SEED where they begin. */
#include "tests/unit/simulation/keepers.h"
#include "tests/unit/simulation/links.h"

enum {
    MOST_SECONDS = 3000, /* that a world may last */
};

static const double TICK_SECONDS = 0.02, MOST_LATENCY = 0.3;

static struct process *pick_proc(struct sim *sim, bool must_step)
{
    int start = sim->proc_count ? pick(sim, sim->proc_count) : 0;

    for (int i = 0; i < sim->proc_count; i++) {
        struct process *proc = &sim->procs[(start + i) % sim->proc_count];

        if (must_step ? can_step(sim, proc) : is_living(proc) && proc->started)
            return proc;
    }
    return NULL;
}

static void submit(struct sim *sim, const char *line)
{
    world_submit(&sim->world, line);
    model_submit(sim, sim->world.client_count);
}

static void submit_job(struct sim *sim)
{
    static const char *const lines[] = {
        "-H n0:2,n1:2 -n 1 a",
        "-H n0:1,n1:3,n2:2 -n 2 --map-by node a",
        "-H n2:3 -n 1 a : -H n0:1 --bind-to package -n 1 b",
        "-H n0:2,n1:2,n2:1 -n 4 a",
        "-H n0:1,n1:3,n2:3 -n 1 a",
        "--timeout 9 -H n1:3,n2:3 a",
        "-n 2 a", /* these are for a standing cluster only */
        "-n 7 a",
        "a",
        "-n 99 a",
    };
    static const char *const ranges[] = {
        "-H n0:2,n1:2 -n 1:6 a", "-H n0:1,n1:3,n2:2 -n 3:5 --map-by node a",
        "-H n0:1,n2:1 -n 2:9 a", "-n 2:7 a", /* for a standing cluster only */
    };
    unsigned features = sim->features;
    CLEANUP_FREE char *watching =
        xasprintf("--stall-timeout %d --report-usage --explain --map-svg map.svg ", STALL_SECONDS);
    char *line =
        xasprintf("%s%s%s%s%s%s%s", features & GUARDED ? "--allow-add-host n[0-2,4-5]* " : "",
                  features & WITH_FT      ? "--with-ft ulfm "
                  : features & KEEP_GOING ? "--keep-going "
                                          : "",
                  features & RESTARTS ? "--max-restarts 2 " : "",
                  features & PRELOADS ? "--preload-files /etc/passwd,/etc/group "
                  : features & SYNC   ? "--sync "
                                      : "",
                  features & WATCHED ? watching : "",
                  features & (RESTARTS | ELASTIC) ? "--restart-wait 70 " : "",
                  features & ELASTIC ? ranges[pick(sim, COUNT_OF(ranges) - !is_standing(sim))]
                                     : lines[pick(sim, is_standing(sim) ? COUNT_OF(lines) : 6)]);

    submit(sim, line);
    free(line);
}

static void submit_command(struct sim *sim)
{
    static const char *const lines[] = {"--status",         "--status --json",
                                        "--remove-host n1", "--add-host n1:3,n4:3",
                                        "--add-host n2:3",  "--add-host n1.alias:3"};
    char *line =
        xasprintf("--cluster c %s", lines[pick(sim, COUNT_OF(lines) - !(sim->features & ALIASES))]);

    submit(sim, line);
    free(line);
}

static void submit_top(struct sim *sim)
{
    struct request *request = client_of(sim, 1 + pick(sim, sim->world.client_count))->request;

    if (request == NULL || run_of(request) == NULL)
        return;
    CLEANUP_FREE char *line =
        xasprintf("--top %s%s", run_of(request)->id, pick(sim, 2) ? " --json" : "");

    submit(sim, line);
}

static void submit_change(struct sim *sim)
{
    int target = 1 + pick(sim, sim->world.client_count),
        machine = (int[]){0, 1, 2, 4}[pick(sim, 4)];
    const struct run *run = run_numbered(sim, target);

    if (run == NULL)
        return;
    CLEANUP_FREE char *line = xasprintf("--run %s --%s-host n%d:%d", run->id,
                                        pick(sim, 2) ? "add" : "remove", machine, 1 + pick(sim, 3));

    submit(sim, line);
    struct account *command = &sim->accounts[sim->world.client_count];

    command->target = target;
    command->machine = machine;
    command->turn = note_change(sim, target, machine);
}

static void disturb_client(struct sim *sim)
{
    int run = 1 + pick(sim, sim->world.client_count), kind = pick(sim, 4);
    struct request *request = client_of(sim, run)->request;
    struct frame frame;

    if (request == NULL)
        return;
    sim->accounts[run].is_killed |= kind < 2;
    sim->accounts[run].was_disturbed |= kind < 2;
    char *json = message_to_frame(
        &(struct message){.type = MSG_SIGNAL,
                          .signal.number = (int[]){0, SIGINT, SIGTSTP, SIGCONT}[kind]},
        0, &frame);

    if (kind == 0)
        request_lose_client(request);
    else
        request_take_frame(request, &frame);
    free(json);
}

/* Idle machines suffer most, so that runs live to see the consequences. */
static void disturb_machine(struct sim *sim)
{
    int machine = pick(sim, MACHINES), kind = pick(sim, 4);

    for (int tries = 0; tries < 2 && ranks_charged(sim, machine); tries++)
        machine = pick(sim, MACHINES);
    if (kind == 0)
        switch_off(sim, machine, LINK_TIMEOUT * pick(sim, 90) / 100.0, false);
    else if (kind == 1)
        switch_off(sim, machine, 3 * LINK_TIMEOUT, false);
    else if (kind == 2)
        switch_off(sim, machine, pick(sim, 10), true);
    else
        sim->machines[machine].slow_until = sim->world.now + SLOW_FILES_SECONDS;
}

/* Most often one that is in the middle of a spawn. */
static struct process *pick_victim(struct sim *sim)
{
    struct process *proc = pick_proc(sim, false);

    for (int tries = 0; proc && tries < 4 && proc->meeting == MET && !proc->awaited; tries++)
        proc = pick_proc(sim, false);
    return proc;
}

static void cause_fault(struct sim *sim)
{
    struct world *world = &sim->world;
    struct link *link = world->link_count ? world->links[pick(sim, world->link_count)] : NULL;
    struct process *proc = pick_victim(sim);
    int kind = pick(sim, 14);

    if (kind < 2 && link && !link->closed && link->handler->interrupted)
        break_link(sim, link);
    else if (kind >= 2 && kind < 8)
        disturb_machine(sim);
    else if (kind >= 8 && kind < 10 && proc)
        exit_proc(sim, proc, pick(sim, 4) ? 137 : pick(sim, 2));
    else if (kind == 10)
        disturb_client(sim);
    else if (kind > 10 && is_standing(sim) && world->client_count < MOST_CLIENTS / 2)
        submit_command(sim);
}

/* As its server does: only when it has asked for that. Returns whether it had. */
static bool advance_hnp(struct sim *sim)
{
    if (!sim->world.is_woken && sim->world.now < sim->deadline)
        return false;
    sim->world.is_woken = false;
    sim->deadline = hnp_advance(sim->world.hnp);
    model_check(sim);
    return true;
}

static bool rewind_input(struct sim *sim, int run)
{
    struct account *account = &sim->accounts[run];

    if (!client_of(sim, run)->reopened_stdin)
        return false;
    account->rewinds++;
    account->has_lost_input |= pick(sim, 10) == 0;
    return client_rewind(client_of(sim, run), account->has_lost_input ? "it is too long" : "");
}

/* Lets all happen that takes no time and is no rank's doing. Returns whether there was any. */
static bool flush(struct sim *sim)
{
    struct world *world = &sim->world;
    bool any = false;

    for (bool more = true; more; any |= more) {
        more = world->task_count > 0;
        if (more)
            world_end_task(world, 0);
        for (int i = 0; i < sim->node_count; i++)
            more |= store_files(sim, &sim->nodes[i]) || end_leftovers(sim, &sim->nodes[i]);
        for (int run = 1; run <= world->client_count; run++)
            more |= rewind_input(sim, run);
        for (int i = 0; i < world->link_count; i++)
            more |= step_link(sim, world->links[i]);
        more |= advance_hnp(sim);
    }
    sim->flushed_at = world->now;
    return any;
}

/* Time passes quickly while all ranks wait, and never while a healthy host's word is overdue. */
static void tick(struct sim *sim, bool is_quiet)
{
    struct world *world = &sim->world;

    if (is_quiet || world->now > sim->flushed_at + MOST_LATENCY)
        is_quiet &= !flush(sim);
    world->now = is_quiet ? MIN(world->now + 0.5, sim->deadline) : world->now + TICK_SECONDS;
    advance_hnp(sim);
}

static void step(struct sim *sim)
{
    struct world *world = &sim->world;
    struct process *proc = pick_proc(sim, true);
    int kind = pick(sim, 8);

    if (sim->fault_odds && pick(sim, sim->fault_odds) == 0)
        cause_fault(sim);
    else if ((sim->features & WATCHED) && world->client_count < MOST_CLIENTS / 2 &&
             pick(sim, 200) == 0)
        submit_top(sim);
    else if ((sim->features & CHANGED) && world->client_count < MOST_CLIENTS / 4 &&
             pick(sim, 150) == 0)
        submit_change(sim);
    else if (kind < 3 && proc)
        step_proc(sim, proc);
    else if (kind < 6 && world->link_count)
        step_link(sim, world->links[pick(sim, world->link_count)]);
    else if (kind == 6 && world->task_count)
        world_end_task(world, pick(sim, world->task_count));
    else
        tick(sim, proc == NULL && pick(sim, 2));
    model_check(sim);
}

static void check_survival(struct sim *sim, int run)
{
    bool has_finisher = false, has_death = false;

    EACH_PROC (proc, sim) {
        has_finisher |= proc->run == run && proc->has_succeeded;
        has_death |= proc->run == run && !proc->has_succeeded && !proc->killed;
    }
    expect(sim, has_finisher, "a run succeeds only if a rank does");
    sim->tally->outlived += has_death;
}

static void check_reports(struct sim *sim, int run)
{
    const char *said = client_said(client_of(sim, run));
    int reported = 0, exited = 0;

    for (const char *at = said; (at = strstr(at, "muster: usage of ")); at++)
        reported += (int)strtol(at + strlen("muster: usage of "), NULL, 10);
    EACH_PROC (proc, sim)
        exited += proc->run == run && proc->dead;
    expect(sim,
           sim->fault_odds || !(sim->features & WATCHED) ? reported <= exited : reported == exited,
           "--report-usage counts each rank once");
    expect(sim, !strstr(said, "hush"), "no secret is shown");
    expect(sim, client_of(sim, run)->status || !strstr(said, "note: HF_TOKEN"),
           "a run that succeeds says nothing of secrets");
    sim->tally->secrets_noted += strstr(said, "note: HF_TOKEN") != NULL;
    sim->tally->usage_reports += reported > 0;
    sim->tally->tops += strstr(said, "planned_cpus") || strstr(said, "PLANNED");
    sim->tally->refusals_shown += strstr(said, ": refused") != NULL;
}

static void check_purge(struct sim *sim, const struct client *client)
{
    for (int machine = 0; machine < 3; machine++)
        expect(sim, client->status || sim->machines[machine].purges == 2,
               "a purge succeeds only if each daemon and keeper has done its part");
    sim->tally->purges += client->status == 0;
}

static void check_the_end(struct sim *sim)
{
    struct hnp *hnp = sim->world.hnp;
    const struct exchange *exchange = &hnp->exchange;

    expect(sim,
           hnp->jobs.count == 0 && TAILQ_EMPTY(&exchange->collectives.open) &&
               TAILQ_EMPTY(&exchange->modex.fetches) && TAILQ_EMPTY(&exchange->names.published) &&
               TAILQ_EMPTY(&exchange->names.lookups),
           "nothing outlasts its run");
    for (int i = 0; i < hnp->registry.count; i++)
        expect(sim, hnp->registry.hosts[i]->claims == 0 && hnp->registry.hosts[i]->keepers == 0,
               "no host stays claimed");
    for (int run = 1; run <= sim->world.client_count; run++) {
        struct client *client = client_of(sim, run);

        if (client->options->mode == MODE_RUN)
            ++*(client->status ? &sim->tally->failures : &sim->tally->successes);
        const char *refusal = strstr(client_said(client), "muster: not enough slots");

        expect(sim,
               !refusal || !memmem(refusal, strcspn(refusal, "\n"), " in use", strlen(" in use")),
               "a run waits for slots that are in use");
        if (client->options->mode == MODE_PURGE)
            check_purge(sim, client);
        check_reports(sim, run);
        check_last_words(sim, run);
        if (client->options->run.survives && client->status == 0)
            check_survival(sim, run);
        expect(sim,
               sim->fault_odds || sim->accounts[run].has_lost_input || client->status == 0 ||
                   client->status == 2 || client->status == 124 ||
                   strstr(client_said(client), "(--restart-wait) for"),
               "without faults, only a refusal or a timeout fails a run");
    }
}

static void begin_world(struct sim *sim, const char *cluster, const char *directory)
{
    sim->random = sim->seed * 2654435761U; /* neighbouring seeds would draw alike at first */
    sim->features = (unsigned)pick(sim, FEATURES_END);
    sim->features &= sim->features & PRELOADS ? ~(unsigned)SYNC : ~0U;
    sim->features &= pick(sim, 2) ? ~(unsigned)GUARDED : ~0U; /* it bars many spawns */
    sim->features &=
        pick(sim, 2) ? ~(unsigned)(ELASTIC | CHANGED) : ~0U; /* they blur the model of spawns */
    sim->walled = sim->features & PROBED && pick(sim, 2) ? (int[]){1, 2, 4}[pick(sim, 3)] : -1;
    sim->fault_odds = (int[]){0, 400, 100, 30}[sim->seed % 4];
    host_list_add(&sim->allocation, &(struct host_entry){.name = "n0"});
    world_init_with(
        &sim->world,
        (struct hnp_settings){.cluster = cluster,
                              .machine = sim->features & GUARDED ? "5." : NULL,
                              .allocation = &sim->allocation,
                              .link_timeout = LINK_TIMEOUT,
                              .reconnect = sim->features & RECONNECT ? RECONNECT_SECONDS : 0});
    sim->world.cwd = directory;
    sim->world.env = "PLAIN=1 HF_TOKEN=hush";
    sim->world.hear = hear;
    sim->world.hear_packet = hear_packet;
    sim->world.beat = silence_between_beats(LINK_TIMEOUT);
    for (int machine = 3; machine < MACHINES; machine++) /* those that spawns add */
        sim->machines[machine].slow_until = pick(sim, 2) * pick(sim, SLOW_FILES_SECONDS);
    if (cluster)
        submit(sim, "--cluster c --start -H n0:3,n1:3,n2:3");
}

static void simulate(unsigned seed, const char *cluster, const char *directory, struct tally *tally)
{
    struct sim sim = {.tally = tally, .seed = seed};

    begin_world(&sim, cluster, directory);
    for (int to_submit = cluster ? 5 : 1;
         to_submit || !TAILQ_EMPTY(&sim.world.hnp->requests.all);) {
        if (to_submit && (sim.world.client_count == 0 || pick(&sim, 60) == 0)) {
            if (!cluster && seed % 41 == 0)
                submit(&sim, "--purge -H n0,n1,n2");
            else
                submit_job(&sim);
            to_submit--;
        }
        if (sim.world.now > MOST_SECONDS / 10.0)
            sim.fault_odds = sim.fault_odds ? INT_MAX : 0; /* so that all hosts come back */
        step(&sim);
        expect(&sim, sim.world.now < MOST_SECONDS, "no run hangs");
    }
    check_the_end(&sim);
    check_listeners(&sim);
    check_home(&sim);
    world_free(&sim.world);
    remove_contents(directory);
    for (int i = 0; i < sim.node_count; i++) {
        free(sim.nodes[i].unstored.items);
        free(sim.nodes[i].flushes.items);
        table_clear(&sim.nodes[i].listed, NULL);
    }
    host_list_clear(&sim.allocation);
    free(sim.nodes);
    free(sim.procs);
    free(sim.questions);
}

static int setting(const char *name, int fallback)
{
    assert_true(getenv(name) == NULL || parse_int(getenv(name), 1, 1 << 30, &fallback));
    return fallback;
}

static void simulate_many(const char *cluster)
{
    int seeds = setting("SIMULATION_SEEDS", 2000), first = setting("SIMULATION_FIRST_SEED", 1);
    struct tally tally = {0};

    char directory[] = "/dev/shm/muster-unit-XXXXXX"; /* where syncing costs nothing */

    assert_non_null(mkdtemp(directory));
    for (int seed = first; seed < first + seeds; seed++)
        simulate((unsigned)seed, cluster, directory, &tally);
    rmdir(directory);
    print_message(
        "%d worlds: %d plans, %d spawns and %d refused, %d meetings, %d retirements, %d reboots, "
        "%d plans "
        "past a silent host, %d restarts; %d runs passed and %d failed, %d outlived a death\n",
        seeds, tally.plans, tally.spawns_done, tally.spawns_refused, tally.meetings,
        tally.retirements, tally.reboots, tally.diversions, tally.restarts, tally.successes,
        tally.failures, tally.outlived);
    print_message("%d changes of hosts; %d jobs grew, %d shrank, %d plans went to added hosts; %d "
                  "runs waited, %d in vain; "
                  "%d did without a silent host; %d keepers had a predecessor\n",
                  tally.changes, tally.grown, tally.shrunk, tally.moved, tally.waits,
                  tally.long_waits, tally.spared, tally.successions);
    assert_true(tally.changes > seeds / 10 && tally.successions > seeds / 50);
    if (seeds >= 500) { /* these are rare enough to be missing from fewer worlds */
        assert_true(tally.grown > seeds / 100 && tally.shrunk > seeds / 100);
        assert_true(tally.moved > seeds / 200 && tally.waits > seeds / 100);
        assert_true(tally.long_waits >= seeds / 500 && tally.spared >= seeds / 500);
    }
    assert_true(tally.spawns_done > seeds && tally.spawns_refused > seeds / 10 &&
                tally.rounds > seeds);
    assert_true(tally.meetings > seeds / 2 && tally.retirements > seeds / 20 &&
                (cluster || tally.slot_checks > seeds));
    assert_true(tally.reboots > seeds / 10 && tally.diversions > seeds / 50 &&
                tally.restarts > seeds / 50 && tally.leftovers > seeds / 100);
    assert_true(tally.preloaded > seeds / 10 && tally.generations > seeds / 2 &&
                tally.outlived > seeds / 200);
    assert_true(tally.deferrals > seeds / 50);
    assert_true(tally.stalls > seeds / 50 && tally.tops > seeds / 10 &&
                tally.usage_reports > seeds / 10 && tally.refusals_shown > seeds / 10);
    assert_true(tally.barred_spawns > seeds / 10 && tally.secrets_sent > seeds / 10 &&
                tally.secrets_noted > seeds / 20);
    assert_true(tally.probes > seeds && tally.tunnels > seeds / 20 &&
                tally.walled_spawns > seeds / 50);
    assert_true(!cluster || tally.clean_ends > seeds / 50);
    assert_true(cluster || tally.purges > seeds / 100);
    assert_true(tally.successes > seeds / 4 && tally.failures > seeds / 10);
}

static void test_direct_runs(void **state)
{
    (void)state;
    simulate_many(NULL);
}

static void test_standing_clusters(void **state)
{
    (void)state;
    simulate_many("c");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_direct_runs),
        cmocka_unit_test(test_standing_clusters),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
