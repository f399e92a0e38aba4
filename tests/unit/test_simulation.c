/* Drives the HNP's core through seeded random orders of spawns, exits, added hosts, fences, names,
 * preloads, signals, outages and lost hosts, and checks the design's invariants after every event.
 * SIMULATION_SEEDS sets how many worlds each test runs. */
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "tests/unit/world.h"

#undef fail
#include <cmocka.h>
#include <math.h>

enum {
    MOST_STEPS = 200000,
    MOST_SPAWNS = 12,
    HOSTS = 6
};

/* A rank: it does its job's rounds of barriers or fences, with errands between, and exits. */
struct process {
    struct link *link;
    int run, job, rank;
    bool started, dead, killed, in_round, survives, has_succeeded;
    int announcements; /* of its death, to its own keeper */
    int rounds_done;
    int awaited; /* a request's id */
};

struct question {
    struct link *link;
    int run;
    enum message_type type;
    int answers;
};

struct sim {
    struct world world; /* first, so that a link leads back here */
    unsigned seed, random;
    int fault_odds; /* one step in so many is a fault; 0 for none */
    struct process *procs;
    int proc_count;
    struct question *questions; /* by id - 1 */
    int question_count;
    int spawns;
    struct table stored; /* by link and run: how many bytes of files that keeper has */
    bool was_cut_for_good;
};

/* What all the worlds of one test reached, so that it cannot pass by doing nothing. */
struct tally {
    int plans, spawns_done, spawns_refused, rounds, successes, failures, preloaded, probes,
        outlived;
};

static struct tally tally;

#define expect(sim, condition)                                                                     \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_msg("seed %u: %s", (sim)->seed, #condition);                                      \
    } while (0)

static int pick(struct sim *sim, int bound)
{
    return rand_r(&sim->random) % bound;
}

static bool is_living(const struct process *proc)
{
    return !proc->dead && !proc->link->closed;
}

static bool share_plan(const struct process *a, const struct process *b)
{
    return a->link == b->link && a->run == b->run && a->job == b->job;
}

static struct request *find_request(const struct sim *sim, int id)
{
    return sim->world.clients[id - 1]->request;
}

static size_t *whole_transfers(struct sim *sim, const struct link *link, int run)
{
    char key[64];

    snprintf(key, sizeof key, "%p %d", (const void *)link, run);
    if (table_get(&sim->stored, key) == NULL)
        table_put(&sim->stored, key, xcalloc(1, sizeof(size_t)));
    return table_get(&sim->stored, key);
}

static void hear_plan(struct sim *sim, struct link *link, int run, const struct plan_message *plan)
{
    size_t files = (size_t)find_request(sim, run)->spec->preload_files.count;

    expect(sim, *whole_transfers(sim, link, run) == (files > 0));
    tally.preloaded += files > 0;
    tally.plans++;
    for (int i = 0; i < plan->rank_count; i++) {
        for (const struct process *old = sim->procs; old < sim->procs + sim->proc_count; old++)
            expect(sim,
                   old->run != run || old->job != plan->job || old->rank != plan->ranks[i].rank);
        *APPEND(sim->procs, sim->proc_count) =
            (struct process){.link = link,
                             .run = run,
                             .job = plan->job,
                             .rank = plan->ranks[i].rank,
                             .survives = find_request(sim, run)->spec->survives};
    }
}

static void end_round(struct process *proc)
{
    proc->in_round = false;
    proc->rounds_done++;
    tally.rounds++;
}

static void hear_reply(struct sim *sim, struct link *link, const struct message *reply)
{
    expect(sim, reply->id >= 1 && reply->id <= sim->question_count);
    struct question *question = &sim->questions[reply->id - 1];
    expect(sim, question->link == link && ++question->answers == 1);
    if (question->type == MSG_SPAWN)
        ++*(reply->reply.status == REPLY_OK ? &tally.spawns_done : &tally.spawns_refused);
    for (struct process *proc = sim->procs; proc < sim->procs + sim->proc_count; proc++) {
        if (proc->awaited == reply->id && proc->in_round)
            end_round(proc);
        if (proc->awaited == reply->id)
            proc->awaited = 0;
    }
}

/* By the time a run closes, only a fetch can still be unanswered: nothing waits for those. */
static void hear_end(struct sim *sim, struct link *link, int run)
{
    for (int i = 0; find_request(sim, run)->closing && i < sim->question_count; i++) {
        const struct question *question = &sim->questions[i];

        if (question->link == link && question->run == run && question->type != MSG_FETCH)
            expect(sim, question->answers == 1);
    }
    link_say(link, run, &(struct message){.type = MSG_DONE});
}

static void hear_death(struct sim *sim, struct link *link, int run,
                       const struct death_message *death)
{
    long job = strtol(strchr(death->job, '@') + 1, NULL, 10);

    for (struct process *proc = sim->procs; proc < sim->procs + sim->proc_count; proc++)
        if (proc->run == run && proc->job == job && ints_set_has(&death->ranks, proc->rank))
            expect(sim, !is_living(proc) && (proc->link != link || ++proc->announcements == 1));
}

static void hear(struct link *link, int run, const struct message *message)
{
    struct sim *sim = (struct sim *)link->world;

    if (message->type == MSG_RUN)
        *whole_transfers(sim, link, run) = 0;
    if (message->type == MSG_FILE) {
        *whole_transfers(sim, link, run) += message->file.is_last;
        link_say(link, run,
                 &(struct message){.type = MSG_STORED, .file.transfer = message->file.transfer});
    }
    if (message->type == MSG_PLAN)
        hear_plan(sim, link, run, &message->plan);
    if (message->type == MSG_REPLY)
        hear_reply(sim, link, message);
    if (message->type == MSG_DEATH)
        hear_death(sim, link, run, &message->death);
    if (message->type == MSG_END)
        hear_end(sim, link, run);
    if (message->type == MSG_FETCH || (message->type == MSG_CONFIGURE && message->id))
        link_say(link, run, &(struct message){.type = MSG_REPLY, .id = message->id});
    for (struct process *proc = sim->procs; proc < sim->procs + sim->proc_count; proc++) {
        if (proc->link != link || proc->run != run)
            continue;
        if (message->type == MSG_KILL && (message->kill.job == 0 || message->kill.job == proc->job))
            proc->killed = true;
        if (message->type == MSG_RELEASE && message->release.job == proc->job) {
            expect(sim, proc->in_round);
            end_round(proc);
        }
    }
}

static int ask(struct sim *sim, const struct process *proc, struct message message)
{
    *APPEND(sim->questions, sim->question_count) =
        (struct question){proc->link, proc->run, message.type, 0};
    message.id = sim->question_count;
    link_say(proc->link, proc->run, &message);
    return message.id;
}

static void report(const struct process *proc, enum rank_state state, int code)
{
    link_say(proc->link, proc->run,
             &(struct message){
                 .type = MSG_RANK, .from = {proc->job, proc->rank}, .rank = {state, .code = code}});
}

static void start_plan(struct sim *sim, const struct process *first)
{
    bool fails = first->job > 1 && pick(sim, 8) == 0;
    struct message message = {.type = MSG_STARTED, .from.job = first->job};

    for (struct process *proc = sim->procs; proc < sim->procs + sim->proc_count; proc++) {
        if (share_plan(proc, first)) {
            proc->started = true;
            proc->killed |= fails;
            *APPEND(message.started.pids.items, message.started.pids.count) = 100 + proc->rank;
        }
    }
    if (fails)
        link_say(first->link, first->run,
                 &(struct message){.type = MSG_START_FAILED,
                                   .from = {first->job, first->rank},
                                   .start_failed = {127, "not found"}});
    else
        link_say(first->link, first->run, &message);
    free(message.started.pids.items);
}

/* Under PMIx the last of a host's ranks enters for it, or the death of the one that was awaited. */
static void enter_if_all_wait(struct sim *sim, const struct process *proc)
{
    char job_name[32];
    bool any = false;

    for (const struct process *peer = sim->procs; peer < sim->procs + sim->proc_count; peer++) {
        if (!share_plan(peer, proc) || (peer->dead && peer->survives))
            continue;
        if (!peer->in_round || peer->awaited)
            return;
        any = true;
    }
    if (!any)
        return;
    snprintf(job_name, sizeof job_name, "r%d@%d", proc->run, proc->job);
    struct member all = {job_name, EVERY_RANK};
    int id = ask(sim, proc,
                 (struct message){.type = MSG_COLLECTIVE,
                                  .collective = {.members = &all, .member_count = 1}});
    for (struct process *peer = sim->procs; peer < sim->procs + sim->proc_count; peer++)
        if (share_plan(peer, proc))
            peer->awaited = id;
}

/* Odd jobs speak PMI, and enter rank by rank. */
static void enter_round(struct sim *sim, struct process *proc)
{
    proc->in_round = true;
    if (proc->job % 2 && !proc->survives)
        link_say(proc->link, proc->run,
                 &(struct message){
                     .type = MSG_BARRIER, .from.job = proc->job, .barrier = {{&proc->rank, 1}}});
    else
        enter_if_all_wait(sim, proc);
}

static int spawn(struct sim *sim, const struct process *proc)
{
    char hosts[32];
    struct entry keys[] = {{.key = "add-host", .value = hosts},
                           {.key = "host", .value = hosts},
                           {.key = "soft", .value = "1:3"},
                           {.key = "map_by", .value = "node"}};
    struct spawn_program program = {.argv = {(char *[]){"child"}, 1}, .size = 1 + pick(sim, 3)};

    program.info = &keys[pick(sim, COUNT_OF(keys))];
    program.info_count = pick(sim, 4) > 0;
    snprintf(hosts, sizeof hosts, "n%d%s:2,n%d:1", pick(sim, HOSTS), pick(sim, 3) ? "" : ".alias",
             pick(sim, HOSTS));
    sim->spawns++;
    return ask(sim, proc,
               (struct message){.type = MSG_SPAWN,
                                .from = {proc->job, proc->rank},
                                .spawn = {"/", &program, 1, NULL, 0, NULL}});
}

static int run_errand(struct sim *sim, const struct process *proc, const char *job_name)
{
    char *key = (char *[]){"a", "b", "c"}[pick(sim, 3)];
    struct entry entry = {.key = key, .value = "port"};
    struct keys_message keys = {{&key, 1}, pick(sim, 2), 5};

    switch (pick(sim, sim->spawns < MOST_SPAWNS ? 8 : 4)) {
    case 0:
        return ask(sim, proc,
                   (struct message){.type = MSG_PUBLISH,
                                    .from = {proc->job, proc->rank},
                                    .publish = {&entry, 1, pick(sim, 2)}});
    case 1:
        return ask(
            sim, proc,
            (struct message){.type = MSG_LOOKUP, .from = {proc->job, proc->rank}, .keys = keys});
    case 2:
        return ask(
            sim, proc,
            (struct message){.type = MSG_UNPUBLISH, .from = {proc->job, proc->rank}, .keys = keys});
    case 3:
        return ask(sim, proc,
                   (struct message){.type = MSG_FETCH, .fetch = {job_name, pick(sim, 4)}});
    default:
        return spawn(sim, proc);
    }
}

static void exit_proc(struct process *proc, int code)
{
    proc->dead = true;
    proc->has_succeeded = code == 0;
    report(proc, RANK_EXITED, code);
    if (proc->survives)
        enter_if_all_wait((struct sim *)proc->link->world, proc);
}

static void step_proc(struct sim *sim, struct process *proc)
{
    char job_name[32];

    snprintf(job_name, sizeof job_name, "r%d@%d", proc->run, proc->job);
    if (!proc->started) {
        start_plan(sim, proc);
    } else if (proc->killed) {
        exit_proc(proc, 143);
    } else if (proc->awaited || proc->in_round) {
        return;
    } else if (pick(sim, 3) == 0) {
        proc->awaited = run_errand(sim, proc, job_name);
    } else if (proc->rounds_done <= (proc->run + proc->job) % 3) {
        report(proc, RANK_CONNECTED, 0);
        enter_round(sim, proc);
    } else {
        report(proc, RANK_FINALIZED, 0);
        exit_proc(proc, 0);
    }
}

static struct process *pick_proc(struct sim *sim)
{
    int start = sim->proc_count ? pick(sim, sim->proc_count) : 0;

    for (int i = 0; i < sim->proc_count; i++)
        if (is_living(&sim->procs[(start + i) % sim->proc_count]))
            return &sim->procs[(start + i) % sim->proc_count];
    return NULL;
}

static void signal_run(struct request *run, int number)
{
    struct frame frame;
    char *json =
        message_to_frame(&(struct message){.type = MSG_SIGNAL, .signal = {number}}, 0, &frame);

    request_take_frame(run, &frame);
    free(json);
}

/* After a short outage, TCP's back-off keeps the link silent for as long again. */
static void cut_link(struct sim *sim, struct link *link)
{
    double now = sim->world.now;
    double length = pick(sim, 3) ? WORLD_LINK_TIMEOUT * pick(sim, 100) / 100.0 : INFINITY;

    if (!link->greeted || link->delivered == 0 || link->silent_until)
        return;
    sim->was_cut_for_good |= isinf(length);
    link->silent_from = now;
    link->outage_end = now + length;
    link->silent_until = now + 2 * length;
}

static void cause_fault(struct sim *sim)
{
    struct world *world = &sim->world;
    struct link *link = world->link_count ? world->links[pick(sim, world->link_count)] : NULL;
    struct request *run = world->clients[pick(sim, world->client_count)]->request;
    struct process *proc = pick_proc(sim);
    int kind = pick(sim, 8);

    if (kind < 2 && link && !link->closed)
        link_break(link);
    else if (kind < 4 && link && !link->closed)
        cut_link(sim, link);
    else if (kind == 4 && proc && proc->started)
        exit_proc(proc, proc->survives && pick(sim, 4) ? 137 : pick(sim, 2));
    else if (kind == 5 && run)
        signal_run(run, (int[]){SIGINT, SIGTSTP, SIGCONT}[pick(sim, 3)]);
    else if (kind == 6 && run)
        request_lose_client(run);
    else if (kind == 7 && world->hnp->context.settings.cluster)
        world_submit(world, (char *[]){"--cluster c --remove-host n1",
                                       "--cluster c --add-host n1:3,n4:3", "--cluster c --status",
                                       "--cluster c --status --json"}[pick(sim, 4)]);
}

/* The open link that `link` is a probe of, or NULL. */
static const struct link *probed_by(const struct link *link)
{
    for (struct link **other = link->world->links; *other != link; other++)
        if (!(*other)->closed && strcmp((*other)->name, link->name) == 0)
            return *other;
    return NULL;
}

static void step_link(struct link *link)
{
    if (probed_by(link) && link->world->now < probed_by(link)->outage_end)
        return;
    if (!link->greeted)
        link_greet(link);
    link_deliver(link);
}

/* A host that can be reached answers a probe in time. */
static void tick(struct world *world)
{
    int old = world->link_count;

    world->now += 0.02;
    hnp_advance(world->hnp);
    for (int i = old; i < world->link_count; i++) {
        if (probed_by(world->links[i])) {
            tally.probes++;
            step_link(world->links[i]);
        }
    }
}

static void step(struct sim *sim)
{
    struct world *world = &sim->world;
    struct process *proc = pick_proc(sim);
    int kind = pick(sim, 8);

    if (sim->fault_odds && pick(sim, sim->fault_odds) == 0) {
        cause_fault(sim);
    } else if (kind < 2 && proc) {
        step_proc(sim, proc);
    } else if (kind < 7 && world->link_count) {
        step_link(world->links[pick(sim, world->link_count)]);
    } else if (world->task_count && pick(sim, 2)) {
        world_end_task(world, pick(sim, world->task_count));
    } else {
        tick(world);
    }
}

/* The run's slots on the host, with those of spawns that are still starting. */
static int slots_of(const struct run *run, const struct host *host)
{
    const struct share *share = &ledger_get(&run->ledger, host)->share;
    const struct job *job;
    int slots = share->listed ? host_slots_count(&share->slots, host->topology) : 0;

    if (run->ledger.whole_cluster)
        slots += host_slots_count(&host->slots, host->topology) + share->added;
    TAILQ_FOREACH (job, &run->jobs, siblings)
        for (int i = 0; job->map && i < job->spec.claims.count; i++)
            slots += claims_host(&job->spec.claims, i) == host
                         ? job->spec.claims.items[i].slots.stated
                         : 0;
    return slots;
}

static int count_ranks(const struct run *run, const struct host *host, int *load)
{
    const struct job *job;
    int count = 0;

    TAILQ_FOREACH (job, &run->jobs, siblings) {
        for (int rank = 0; job->map && rank < job->map->rank_count; rank++) {
            if (job_host_of(job, rank) == host && job->ranks[rank].state != RANK_EXITED) {
                count++;
                map_charge(&job->map->ranks[rank], load, +1);
            }
        }
    }
    return count;
}

static void check_host(struct sim *sim, const struct host *host)
{
    const struct request *request;
    int load[4] = {0}, in_use = 0, in_first_jobs = 0;

    TAILQ_FOREACH (request, &sim->world.hnp->requests.all, siblings) {
        const struct run *run = run_of(request);

        if (run == NULL)
            continue;
        int count = count_ranks(run, host, load);
        expect(sim, ranks_on_host(request, host) == count);
        expect(sim, count == 0 || count <= slots_of(run, host));
        in_use += count;
        in_first_jobs += run->last_job == 1 ? count : 0;
    }
    expect(sim, host->in_use == in_use);
    expect(sim, sim->was_cut_for_good || !host->problem || !strstr(host->problem, "silent"));
    expect(sim, host->state == HOST_UP || in_use == 0);
    if (host->member)
        expect(sim, in_first_jobs <= host_slots_count(&host->slots, host->topology));
    for (int thread = 0; host->topology && thread < COUNT_OF(load); thread++)
        expect(sim, host->load[thread] == load[thread] && load[thread] <= 1);
}

static void submit_job(struct sim *sim)
{
    static const char *const lines[] = {
        "-H n0:2,n1:2 -n 3 a",
        "-H n0:1,n1:3,n2:2 -n 2 --map-by node a",
        "-H n2:3 -n 1 a : -H n0:1 -n 1 b",
        "--keep-going -H n0:2,n1:2,n2:1 -n 4 a",
        "--timeout 9 -H n1:3,n2:3 a",
        "--preload-files /etc/passwd,/etc/group -H n0:2,n2:2 -n 3 a",
        "--with-ft ulfm -H n0:2,n1:2,n2:1 -n 5 a",
        "-n 2 a",
        "-n 7 a",
        "-n 99 a", /* for a standing cluster only */
    };

    world_submit(&sim->world,
                 lines[pick(sim, sim->world.hnp->context.settings.cluster ? COUNT_OF(lines) : 7)]);
}

static void check_survival(struct sim *sim, int run)
{
    bool has_finisher = false, has_death = false;

    for (const struct process *proc = sim->procs; proc < sim->procs + sim->proc_count; proc++) {
        has_finisher |= proc->run == run && proc->has_succeeded;
        has_death |= proc->run == run && !proc->has_succeeded && !proc->killed;
    }
    expect(sim, has_finisher);
    tally.outlived += has_death;
}

static void check_the_end(struct sim *sim)
{
    struct hnp *hnp = sim->world.hnp;

    expect(sim, TAILQ_EMPTY(&hnp->requests.all) && hnp->jobs.count == 0);
    expect(sim, TAILQ_EMPTY(&hnp->exchange.collectives.open) &&
                    TAILQ_EMPTY(&hnp->exchange.modex.fetches));
    expect(sim, TAILQ_EMPTY(&hnp->exchange.names.published) &&
                    TAILQ_EMPTY(&hnp->exchange.names.lookups));
    for (int i = 0; i < hnp->registry.count; i++)
        expect(sim, hnp->registry.hosts[i]->claims == 0 && hnp->registry.hosts[i]->keepers == 0);
    for (int i = 0; i < sim->world.client_count; i++) {
        const struct client *client = sim->world.clients[i];

        if (client->options->mode == MODE_RUN)
            ++*(client->status ? &tally.failures : &tally.successes);
        if (client->options->run.survives && client->status == 0)
            check_survival(sim, i + 1);
        /* Without faults, only a refusal or --timeout can fail a run. */
        expect(sim, sim->fault_odds || client->status == 0 || client->status == 2 ||
                        client->status == 124);
    }
}

static void simulate(unsigned seed, const char *cluster)
{
    struct sim sim = {.seed = seed, .random = seed, .fault_odds = (int[]){0, 400, 60}[seed % 3]};
    int to_submit = cluster ? 5 : 1;

    world_init(&sim.world, cluster);
    sim.world.hear = hear;
    if (cluster)
        world_submit(&sim.world, "--cluster c --start -H n0:3,n1:3,n2:3");
    for (int steps = 0;
         steps < MOST_STEPS && (to_submit || !TAILQ_EMPTY(&sim.world.hnp->requests.all)); steps++) {
        if (to_submit && (sim.world.client_count == 0 || pick(&sim, 60) == 0)) {
            submit_job(&sim);
            to_submit--;
        }
        step(&sim);
        for (int i = 0; i < sim.world.hnp->registry.count; i++)
            check_host(&sim, sim.world.hnp->registry.hosts[i]);
    }
    check_the_end(&sim);
    world_free(&sim.world);
    table_clear(&sim.stored, free);
    free(sim.procs);
    free(sim.questions);
}

static void simulate_many(const char *cluster)
{
    const char *wanted = getenv("SIMULATION_SEEDS");
    int seeds = 2000;

    assert_true(wanted == NULL || parse_int(wanted, 100, 1 << 30, &seeds));
    tally = (struct tally){0};
    for (int seed = 1; seed <= seeds; seed++)
        simulate((unsigned)seed, cluster);
    print_message("%d worlds: %d plans, %d spawns and %d refused, %d rank-rounds, %d runs passed "
                  "and %d failed, %d outlived a death\n",
                  seeds, tally.plans, tally.spawns_done, tally.spawns_refused, tally.rounds,
                  tally.successes, tally.failures, tally.outlived);
    assert_true(tally.spawns_done > seeds && tally.spawns_refused > seeds / 10 &&
                tally.rounds > seeds);
    assert_true(tally.preloaded > seeds / 10 && tally.probes > seeds / 50 &&
                tally.outlived > seeds / 200);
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
