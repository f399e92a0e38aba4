/* What simulated daemons and keepers do with the HNP's messages. */
#ifndef MUSTER_TESTS_UNIT_SIMULATION_KEEPERS_H
#define MUSTER_TESTS_UNIT_SIMULATION_KEEPERS_H

#include "ship/archive/packer.h"
#include "tests/unit/simulation/network.h"
#include "tests/unit/simulation/ranks.h"

static struct spawn *find_origin(struct sim *sim, int run, int job)
{
    for (struct spawn *spawn = sim->spawns; spawn < sim->spawns + sim->spawn_count; spawn++)
        if (spawn->run == run && spawn->job == job)
            return spawn;
    return NULL;
}

static void hear_job(struct sim *sim, int run, const struct job_message *job)
{
    if (job->job == 0)
        return;
    if (!job->spawned) {
        model_first_job(sim, run, job);
        return;
    }
    struct spawn *spawn = &sim->spawns[strtol(job->programs[0].argv.items[0], NULL, 10)];

    expect(sim, spawn->job == 0 || spawn->job == job->job, "a spawn makes one job");
    spawn->job = job->job;
}

static bool has_silent_link(const struct sim *sim, double since)
{
    for (struct link **link = sim->world.links; link < sim->world.links + sim->world.link_count;
         link++)
        if (!(*link)->closed && (*link)->delivered && link_is_cut(*link) &&
            (*link)->silent_from < since)
            return true;
    return false;
}

static void hear_plan(struct sim *sim, struct node *node, int id, const struct plan_message *plan)
{
    const struct run_spec *spec = &client_of(sim, node->run)->options->run;
    struct spawn *origin = find_origin(sim, node->run, plan->job);

    expect(sim, !node->has_ended && (node->transfers > 0) == (spec->preload_files.count > 0),
           "ranks find their files");
    expect(sim, !origin || !link_is_cut(node->link) || node->link->silent_from >= origin->asked_at,
           "a spawn goes to a host that answers");
    sim->tally->diversions +=
        origin && !names_hosts(origin) && has_silent_link(sim, origin->asked_at);
    sim->tally->preloaded += node->transfers;
    node->job = origin ? node->job : plan->job;
    if (origin == NULL)
        check_attempt(sim, node, plan);
    check_copy(sim, node, origin);
    check_network(sim, node, plan);
    sim->tally->plans++;
    node->plans++;
    for (const struct plan_rank *rank = plan->ranks; rank < plan->ranks + plan->rank_count;
         rank++) {
        struct process new = {node->link,
                              node->run,
                              plan->job,
                              rank->rank,
                              -1,
                              origin,
                              origin,
                              origin && (sim->features & MEETINGS) ? TO_PUBLISH : MET,
                              .plan_id = id,
                              .survives = spec->survives,
                              .has_tunnel = plan->tunnel != NULL};

        EACH_PROC (old, sim)
            expect(sim, old->run != new.run || old->job != new.job || old->rank != new.rank,
                   "no process starts twice");
        if (rank->cpus && !parse_int(rank->cpus, 0, CORES, &new.core))
            new.core = -1;
        new.dead = node->link->boot != sim->machines[machine_named(node->link->name)].boot;
        *APPEND(sim->procs, sim->proc_count) = new;
        if (!new.dead) /* as it is on a machine that has rebooted unnoticed */
            check_room(sim, &sim->procs[sim->proc_count - 1]);
    }
}

static void end_round(struct sim *sim, struct process *proc)
{
    proc->in_round = false;
    proc->rounds_done++;
    sim->tally->rounds++;
}

static void hear_reply(struct sim *sim, struct link *link, const struct message *reply)
{
    expect(sim, reply->id >= 1 && reply->id <= sim->question_count, "only questions are answered");
    struct question *question = &sim->questions[reply->id - 1];
    expect(sim, reply->type == question->type, "a reply has the type of its request");
    bool has_worked = reply->status == REPLY_OK;

    expect(sim, question->link == link && ++question->answers == 1, "a question is answered once");
    EACH_PROC (proc, sim) {
        if (proc->awaited != reply->id)
            continue;
        proc->awaited = 0;
        if (proc->in_round)
            end_round(sim, proc);
        else if (proc->meeting != MET && !proc->dead)
            take_meeting_reply(sim, proc, has_worked);
    }
    for (struct spawn *spawn = sim->spawns; spawn < sim->spawns + sim->spawn_count; spawn++) {
        if (spawn->id != reply->id)
            continue;
        model_answer(sim, spawn, reply);
        expect(sim,
               !has_worked || !spawn->is_mpichs || !(sim->features & KEEP_GOING) || spawn->has_met,
               "under --keep-going, MPICH's parent is answered when its children can reach it");
        if (has_worked && (sim->features & MEETINGS) && !spawn->is_mpichs) {
            sim->procs[spawn->parent].meets = spawn;
            sim->procs[spawn->parent].meeting = TO_PUBLISH;
            sim->procs[spawn->parent].swaps = 0;
        }
    }
}

/* By the time a run closes, only a fetch can still be unanswered: nothing waits for those. */
static void hear_end(struct sim *sim, struct node *node)
{
    for (int i = 0; client_of(sim, node->run)->request->closing && i < sim->question_count; i++) {
        const struct question *question = &sim->questions[i];

        if (question->link == node->link && question->run == node->run &&
            question->type != MSG_FETCH && !sim->fault_odds)
            expect(sim, question->answers == 1, "every question is answered");
    }
    node->has_ended = true;
    node->has_leftovers = false;
    node->unstored.count = 0;
    write_back(sim, node);
}

static void hear_death(struct sim *sim, struct link *link, int run,
                       const struct death_message *death)
{
    long job = strtol(strchr(death->job, '@') + 1, NULL, 10);

    EACH_PROC (proc, sim)
        if (proc->run == run && proc->job == job && ints_set_has(&death->ranks, proc->rank))
            expect(sim, !is_living(proc) && (proc->link != link || ++proc->announcements == 1),
                   "a death is announced once");
}

static struct packet confirmation(const struct node *node, int unstored)
{
    uint32_t status = (uint32_t)-unstored == node->spoiled_stream ? STREAM_FELL_SHORT : 0;

    return unstored < 0
               ? (struct packet){PACKET_CLOSE, FRAME_FILES, (uint32_t)-unstored, .value = status}
               : (struct packet){PACKET_CREDIT, FRAME_FILES, (uint32_t)unstored,
                                 .value = PIECE_BYTES};
}

/* Returns whether it had any to confirm. */
static bool store_files(struct sim *sim, struct node *node)
{
    if (node->unstored.count == 0 ||
        sim->world.now < sim->machines[machine_named(node->link->name)].slow_until)
        return false;
    for (int i = 0; i < node->unstored.count; i++)
        link_say_packet(node->link, node->run, confirmation(node, node->unstored.items[i]));
    node->unstored.count = 0;
    return true;
}

/* Returns whether any have died. */
static bool end_leftovers(struct sim *sim, struct node *node)
{
    if (!node->has_leftovers || node->leftovers_end == 0 || sim->world.now < node->leftovers_end)
        return false;
    node->has_leftovers = false;
    node->leftovers_end = 0;
    sim->tally->leftovers++;
    link_say(node->link, node->run,
             &(struct message){.type = MSG_DRAINED, .drained.plans = node->plans});
    return true;
}

static void hear_for_ranks(struct sim *sim, struct link *link, int run,
                           const struct message *message)
{
    sim->accounts[run].is_killed |= message->type == MSG_KILL && message->kill.job == 0;
    if (message->type == MSG_KILL && message->kill.job == 0 && run_numbered(sim, run) &&
        run_numbered(sim, run)->attempts.is_resizing)
        sim->accounts[run].was_ended = sim->world.now;
    if (message->type == MSG_KILL && message->kill.restarts)
        sim->accounts[run].killed_at = sim->world.now;
    EACH_PROC (proc, sim) {
        if (proc->link != link || proc->run != run)
            continue;
        if (message->type == MSG_KILL && (message->kill.job == 0 || message->kill.job == proc->job))
            proc->killed = true;
        proc->has_lost_keeper |= message->type == MSG_END;
        proc->dead |= message->type == MSG_END && proc->killed; /* its keeper was given up */
        if (message->type == MSG_BARRIER && message->from.job == proc->job) {
            expect(sim, proc->in_round, "a barrier awaits every rank");
            end_round(sim, proc);
        }
    }
}

static void tell_usage(struct sim *sim, struct node *node, int id)
{
    struct message reply = message_reply(MSG_USAGE, id);

    EACH_PROC (proc, sim)
        if (proc->link == node->link && proc->run == node->run && proc->started && !proc->dead)
            *APPEND(reply.usage.ranks, reply.usage.rank_count) = (struct rank_usage){
                {proc->job, proc->rank}, 100, "0-3", pick(sim, 200), .busy_threads = pick(sim, 6),
                .busy_cpus = CORES};
    link_say(node->link, node->run, &reply);
    free(reply.usage.ranks);
}

static void hear_packet(struct link *link, int run, const struct packet *packet)
{
    struct sim *sim = (struct sim *)link->world;
    struct node *node = find_node(sim, link, run);
    bool is_end = packet->type == PACKET_END;

    if (node && packet->type == PACKET_HOSTS)
        node->has_tunnel = true;
    if (node && packet->kind == FRAME_FILES && node->stream && packet->stream == node->stream)
        hear_generation_packet(sim, node, packet);
    if (node == NULL || packet->kind != FRAME_FILES || !(is_end || packet->type == PACKET_DATA))
        return;
    node->transfers += is_end && !has_copy(sim, node);
    if (is_end && node->is_short && node->has_bases) {
        node->spoiled_stream = packet->stream;
        node->is_deferred = true;
    }
    node->is_short &= !is_end;
    *APPEND(node->unstored.items, node->unstored.count) =
        is_end ? -(int)packet->stream : (int)packet->stream;
    store_files(sim, node);
}

static void hear_run(struct sim *sim, struct link *link, int run, const struct strv *env)
{
    int machine = machine_named(link->name);
    bool has_secret = env_get(env, "HF_TOKEN");

    expect(sim, !(sim->features & GUARDED) || machine != HEAD, "the head runs nothing unasked");
    expect(sim, env_get(env, "PLAIN") && has_secret == (strcmp(link->name, "n0") == 0),
           "only the allocation gets secrets");
    sim->tally->secrets_sent += has_secret;
    *APPEND(sim->nodes, sim->node_count) = (struct node){link, .run = run};
}

static void hear_purge(struct sim *sim, struct link *link, int run, int id)
{
    sim->machines[machine_named(link->name)].purges++;
    for (int i = 0; run && i < sim->world.link_count; i++) {
        struct link *other = sim->world.links[i];

        expect(sim, sim->fault_odds || sim->machines[machine_named(other->name)].purges,
               "all daemons let go of their binary before any keeper purges");
    }
    link_say(link, run, &(struct message){MSG_PURGE, id, .is_reply = true});
}

static void hear(struct link *link, int run, const struct message *message)
{
    struct sim *sim = (struct sim *)link->world;

    if (message->type == MSG_RUN)
        hear_run(sim, link, run, &message->run.env);
    struct node *node = find_node(sim, link, run);

    if (node)
        node->messages++;
    if (message->is_reply && node)
        hear_reply(sim, link, message);
    else if (!message->is_reply && (message->type == MSG_FETCH || message->type == MSG_STACKS ||
                                    (message->type == MSG_CONFIGURE && message->id)))
        link_say(link, run, &(struct message){message->type, message->id, .is_reply = true});
    if (message->type == MSG_LISTEN)
        hear_listen(link, message);
    if (message->type == MSG_DIAL)
        hear_dial(sim, link, message);
    if (message->type == MSG_PURGE)
        hear_purge(sim, link, run, message->id);
    if (node == NULL || message->is_reply)
        return;
    node->is_clean &= message->type != MSG_PLAN && message->type != MSG_STACKS;
    if (message->type == MSG_JOB)
        hear_job(sim, run, &message->job);
    if (message->type == MSG_PLAN)
        hear_plan(sim, node, message->id, &message->plan);
    if (message->type == MSG_RECOVER)
        hear_recover(sim, node, message);
    if (message->type == MSG_DIRECTORY)
        hear_directory(sim, node, message);
    if (message->type == MSG_FLUSH) {
        *APPEND(node->flushes.items, node->flushes.count) = message->id;
        write_back(sim, node);
    }
    if (message->type == MSG_USAGE)
        tell_usage(sim, node, message->id);
    if (message->type == MSG_STACKS)
        model_stall(sim, run);
    if (message->type == MSG_DEATH)
        hear_death(sim, link, run, &message->death);
    if (message->type == MSG_KILL && message->kill.restarts && node->has_leftovers)
        node->leftovers_end = sim->world.now + pick(sim, 10);
    if (message->type == MSG_END)
        hear_end(sim, node);
    hear_for_ranks(sim, link, run, message);
}

#endif
