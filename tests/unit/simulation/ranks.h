/* What simulated ranks do: start, spawn, meet their parents, fence, use names and exit. */
#ifndef MUSTER_TESTS_UNIT_SIMULATION_RANKS_H
#define MUSTER_TESTS_UNIT_SIMULATION_RANKS_H

#include "tests/unit/simulation/mirror.h"
#include "tests/unit/simulation/model.h"

struct job_name {
    char text[32];
};

static struct job_name name_job(int run, int job)
{
    struct job_name name;

    snprintf(name.text, sizeof name.text, "r%d@%d", run, job);
    return name;
}

static bool share_plan(const struct process *a, const struct process *b)
{
    return a->link == b->link && a->run == b->run && a->job == b->job;
}

static struct node *find_node(struct sim *sim, const struct link *link, int run)
{
    for (int i = sim->node_count - 1; i >= 0; i--)
        if (sim->nodes[i].link == link && sim->nodes[i].run == run)
            return &sim->nodes[i];
    return NULL;
}

static int ask(struct sim *sim, const struct process *proc, struct message message)
{
    *APPEND(sim->questions, sim->question_count) =
        (struct question){proc->link, proc->run, message.type, 0};
    message.id = sim->question_count;
    message.from = (struct sender){proc->job, proc->rank};
    link_say(proc->link, proc->run, &message);
    return message.id;
}

static void report(const struct process *proc, enum rank_state state, int code)
{
    bool lacks_parent =
        state == RANK_CONNECTED && proc->meeting == TO_PUBLISH && proc->origin->is_mpichs;

    link_say(proc->link, proc->run,
             &(struct message){.type = MSG_RANK,
                               .from = {proc->job, proc->rank},
                               .rank = {state, .code = code, .killed = proc->killed,
                                        .usage = {.centiseconds = 100, .peak_kib = 1 + proc->rank},
                                        .lacks_parent = lacks_parent}});
}

static void start_plan(struct sim *sim, const struct process *first)
{
    bool fails = first->origin && pick(sim, 12) == 0;
    struct message message = message_reply(MSG_PLAN, first->plan_id);

    message.started.work = has_copy(sim, find_node(sim, first->link, first->run)) ? "/copy" : NULL;
    EACH_PROC (proc, sim) {
        if (share_plan(proc, first)) {
            proc->started = true;
            proc->killed |= fails;
            *APPEND(message.started.pids.items, message.started.pids.count) = 100 + proc->rank;
        }
    }
    if (fails) {
        first->origin->is_doomed = true;
        link_say(first->link, first->run,
                 &(struct message){MSG_PLAN, first->plan_id, true, REPLY_FAILED, "absent",
                                   .started.exit_status = 127});
    } else {
        link_say(first->link, first->run, &message);
    }
    find_node(sim, first->link, first->run)->last_start = first->link->queued;
    free(message.started.pids.items);
}

static bool speaks_pmi(const struct process *proc)
{
    return proc->job % 2 && !proc->survives;
}

/* Under PMIx the last of a host's ranks enters for it, or the death of the one that was awaited. */
static void fence_if_all_wait(struct sim *sim, const struct process *proc)
{
    struct job_name name = name_job(proc->run, proc->job);
    struct member all = {name.text, EVERY_RANK};
    bool any = false;

    EACH_PROC (peer, sim) {
        if (!share_plan(peer, proc) || peer->dead)
            continue;
        if (!peer->in_round || peer->awaited || speaks_pmi(peer))
            return;
        any = true;
    }
    if (!any)
        return;
    int id = ask(sim, proc,
                 (struct message){.type = MSG_COLLECTIVE,
                                  .collective = {.members = &all, .member_count = 1}});
    EACH_PROC (peer, sim)
        if (share_plan(peer, proc))
            peer->awaited = id;
}

/* Under PMI, rank by rank. */
static void enter_round(struct sim *sim, struct process *proc)
{
    proc->in_round = true;
    if (speaks_pmi(proc))
        link_say(proc->link, proc->run,
                 &(struct message){.type = MSG_BARRIER,
                                   .from.job = proc->job,
                                   .barrier.ranks = {&proc->rank, 1}});
    else
        fence_if_all_wait(sim, proc);
}

/* Likewise for the connect of a spawn's children and their parent. */
static void connect_if_all_wait(struct sim *sim, const struct spawn *spawn, const struct link *link)
{
    const struct process *parent = &sim->procs[spawn->parent], *last = NULL;
    struct job_name names[] = {name_job(spawn->run, parent->job), name_job(spawn->run, spawn->job)};
    struct member members[] = {{names[0].text, parent->rank}, {names[1].text, EVERY_RANK}};

    EACH_PROC (proc, sim) {
        if (proc->link != link || proc->dead || proc->meets != spawn || proc->meeting == MET)
            continue;
        if (proc->meeting != CONNECTING || proc->awaited)
            return;
        last = proc;
    }
    if (last == NULL)
        return;
    int id = ask(sim, last,
                 (struct message){.type = MSG_COLLECTIVE,
                                  .collective = {COLLECTIVE_CONNECT, NULL, members, 2}});

    EACH_PROC (proc, sim)
        if (proc->link == link && proc->meets == spawn && proc->meeting == CONNECTING)
            proc->awaited = id;
}

/* The other children wait inside MPI for what rank 0 reads: before the connect, and after it. If it
 * dies when its parent can already go on, they are like any peers of a dead rank, and not our care.
 */
static bool awaits_root(const struct sim *sim, const struct process *child)
{
    if (child->meeting != TO_LOOK_UP || child->meets != child->origin || child->rank == 0 ||
        child->meets->is_mpichs)
        return false;
    EACH_PROC (root, sim)
        if (root->origin == child->origin && root->rank == 0)
            return root->meets == child->origin && root->meeting != MET &&
                   (child->swaps ? root->published < FEWEST_SWAPS : root->swaps == 0);
    return true;
}

static void step_mpich_child(struct sim *sim, struct process *proc)
{
    report(proc, RANK_CONNECTED, 0);
    proc->origin->has_met |= proc->meeting == TO_LOOK_UP;
    sim->tally->meetings += proc->meeting == TO_LOOK_UP && proc->rank == 0;
    proc->meeting = proc->meeting == TO_PUBLISH ? TO_LOOK_UP : MET;
}

/* As in Open MPI: the parent and rank 0 of the children swap names, with no limit on the wait. */
static void step_meeting(struct sim *sim, struct process *proc)
{
    bool is_child = proc->meets == proc->origin;
    char key[32], *keys[] = {key};

    snprintf(key, sizeof key, "%d:%d.%d", (int)(proc->meets - sim->spawns), proc->swaps,
             is_child == (proc->meeting == TO_PUBLISH));
    if (proc->meeting == TO_PUBLISH && is_child && proc->swaps == 0)
        report(proc, RANK_CONNECTED, 0);
    if (is_child && proc->rank > 0 && proc->meeting == TO_PUBLISH) {
        proc->meeting = TO_LOOK_UP;
    } else if (is_child && proc->rank > 0 && proc->meeting == TO_LOOK_UP) {
        proc->meeting = proc->swaps++ ? MET : TO_CONNECT;
    } else if (proc->meeting == TO_PUBLISH) {
        proc->published += is_child;
        proc->awaited = ask(
            sim, proc,
            (struct message){.type = MSG_PUBLISH,
                             .publish = {&(struct entry){.key = key, .value = "port"}, 1, true}});
    } else if (proc->meeting == TO_LOOK_UP) {
        proc->awaited =
            ask(sim, proc, (struct message){.type = MSG_LOOKUP, .keys = {{keys, 1}, true, 0}});
    } else {
        proc->meeting = CONNECTING;
        connect_if_all_wait(sim, proc->meets, proc->link);
    }
}

static void exit_proc(struct sim *sim, struct process *proc, int code)
{
    struct node *node = find_node(sim, proc->link, proc->run);
    bool is_last = true;

    proc->dead = true;
    proc->has_succeeded = code == 0;
    if (proc->origin && !proc->killed)
        proc->origin->is_doomed = true;
    report(proc, RANK_EXITED, code);
    if (!proc->killed || proc->survives)
        fence_if_all_wait(sim, proc);
    if (proc->meeting != MET && !proc->meets->is_mpichs)
        connect_if_all_wait(sim, proc->meets, proc->link);
    EACH_PROC (other, sim)
        is_last &= other->dead || other->link != proc->link || other->run != proc->run;
    if (is_last) {
        node->plans_drained = node->plans;
        node->has_leftovers |= (sim->features & RESTARTS) && pick(sim, 3) == 0;
        node->is_clean =
            !node->has_leftovers && !node->transfers && !has_copy(sim, node) && node->messages % 3;
        link_say(proc->link, proc->run,
                 &(struct message){.type = MSG_DRAINED,
                                   .drained = {node->plans, node->has_leftovers, node->is_clean,
                                               node->messages}});
    }
    if (has_copy(sim, node) && !node->has_ended) {
        node->written += code == 0;
        if (is_last || pick(sim, 2))
            write_back(sim, node);
    }
    node->last_news = proc->link->queued;
}

/* A parent that gets an error goes on. Children that get one abort the run, unless they are ended.
 */
static void take_meeting_reply(struct sim *sim, struct process *proc, bool has_worked)
{
    bool is_child = proc->meets == proc->origin;

    expect(sim, has_worked || !is_child || proc->killed || !proc->survives,
           "under --with-ft, children that cannot connect are ended");
    proc->swaps += proc->meeting == TO_LOOK_UP;
    if (!has_worked || proc->swaps == FEWEST_SWAPS + proc->meets->id % 2)
        proc->meeting = MET;
    else if (proc->meeting == TO_PUBLISH)
        proc->meeting = TO_LOOK_UP;
    else
        proc->meeting = proc->meeting == TO_LOOK_UP && proc->swaps == 1 ? TO_CONNECT : TO_PUBLISH;
    sim->tally->meetings += has_worked && !is_child && proc->meeting == MET;
}

static struct mention draw_mention(struct sim *sim, bool adds)
{
    int kind = pick(sim, adds && (sim->features & RETIRING) ? 7 : 4);

    if (kind < 4)
        return kind ? (struct mention){COUNT, kind} : (struct mention){BARE, 0};
    return kind == 4 ? (struct mention){ADJUSTMENT, (int[]){-2, -1, 1, 2}[pick(sim, 4)]}
                     : (struct mention){COUNT, 0};
}

/* The caller frees the list. */
static char *draw_hosts(struct sim *sim, struct spawn *spawn)
{
    struct text list;
    FILE *out = text_open(&list);

    for (int left = 1 + pick(sim, 2), machine = pick(sim, MACHINES); left--;
         machine = (machine + 1 + pick(sim, MACHINES - 1)) % MACHINES) {
        struct mention mention = spawn->mentions[machine] = draw_mention(sim, spawn->adds);

        fprintf(out, "n%d%s", machine, (sim->features & ALIASES) && pick(sim, 2) ? ".alias" : "");
        if (mention.kind != BARE)
            fprintf(out, mention.kind == COUNT ? ":%d" : ":%+d", mention.number);
        fputs(left ? "," : "", out);
    }
    return text_close(&list);
}

/* The children's program is named by the spawn's index. */
static int spawn(struct sim *sim, const struct process *proc)
{
    struct spawn *spawn = &sim->spawns[sim->spawn_count];
    int kind = pick(sim, 9);
    char name[16], variable[48], *port[] = {variable}, *work[] = {"/work"};
    struct entry preput = {.key = "port", .value = "p"};

    snprintf(name, sizeof name, "%d", sim->spawn_count++);
    snprintf(variable, sizeof variable, "OMPI_PARENT_PORT=%s", name);
    *spawn = (struct spawn){.run = proc->run,
                            .size = 1 + pick(sim, 3),
                            .parent = (int)(proc - sim->procs),
                            .adds = kind < 4,
                            .is_soft = kind == 5};
    spawn->is_mpichs = (sim->features & MEETINGS) && !proc->survives && pick(sim, 3) == 0;
    char *hosts = kind < 5 ? draw_hosts(sim, spawn) : NULL;
    struct entry key =
        hosts            ? (struct entry){.key = spawn->adds ? "add-host" : "host", .value = hosts}
        : spawn->is_soft ? (struct entry){.key = "soft", .value = "1:3"}
                         : (struct entry){.key = "map_by", .value = "node"};
    struct spawn_program program = {.argv = {(char *[]){name}, 1},
                                    .env = {port, (sim->features & MEETINGS) && !spawn->is_mpichs},
                                    .size = spawn->size,
                                    .info = &key,
                                    .info_count = kind < 7};

    model_spawn(sim, spawn);
    struct node *node = find_node(sim, proc->link, proc->run);

    spawn->parent_node = (int)(node - sim->nodes);
    spawn->parent_wrote = node->written += has_copy(sim, node) && !node->has_ended;
    spawn->id = ask(sim, proc,
                    (struct message){.type = MSG_SPAWN,
                                     .spawn = {"/", &program, 1, &preput, spawn->is_mpichs,
                                               .places.work = {work, 1},
                                               .takes_any_network = !spawn->is_mpichs}});
    free(hosts);
    return spawn->id;
}

/* As through $MUSTER_COMMAND. */
static int run_command(struct sim *sim, const struct process *proc)
{
    int machine = pick(sim, MACHINES);
    enum query_kind kind =
        (enum query_kind[]){QUERY_STATUS, QUERY_ADD_HOST, QUERY_REMOVE_HOST}[pick(sim, 3)];
    CLEANUP_FREE char *hosts = xasprintf("n%d:%d", machine, 1 + pick(sim, 3));

    if (kind != QUERY_STATUS)
        note_change(sim, proc->run, machine);
    return ask(sim, proc,
               (struct message){.type = MSG_COMMAND,
                                .query = {kind, .json = pick(sim, 2), .hosts = hosts}});
}

static int run_errand(struct sim *sim, const struct process *proc)
{
    struct job_name name = name_job(proc->run, proc->job);
    char *key = (char *[]){"a", "b", "c"}[pick(sim, 3)];
    struct entry entry = {.key = key, .value = "port"};
    struct keys_message keys = {{&key, 1}, pick(sim, 2), 5};

    if ((sim->features & CHANGED) && pick(sim, 8) == 0)
        return run_command(sim, proc);
    switch (pick(sim, sim->spawn_count < MOST_SPAWNS ? 10 : 4)) {
    case 0:
        return ask(sim, proc,
                   (struct message){.type = MSG_PUBLISH, .publish = {&entry, 1, pick(sim, 2)}});
    case 1:
        return ask(sim, proc, (struct message){.type = MSG_LOOKUP, .keys = keys});
    case 2:
        return ask(sim, proc, (struct message){.type = MSG_UNPUBLISH, .keys = keys});
    case 3:
        return ask(sim, proc,
                   (struct message){.type = MSG_FETCH, .fetch = {name.text, pick(sim, 4)}});
    default:
        return spawn(sim, proc);
    }
}

/* The first rank of a run is its manager, and stays for several spawns. */
static bool wants_errand(struct sim *sim, const struct process *proc)
{
    bool is_manager = proc->origin == NULL && proc->rank == 0 && sim->spawn_count < MOST_SPAWNS;

    return is_manager ? pick(sim, 5) > 0 : pick(sim, 4) == 0;
}

static bool is_at_work(const struct sim *sim, const struct process *proc)
{
    return (sim->features & ELASTIC) && proc->origin == NULL && proc->rounds_done == 0 &&
           sim->world.now < sim->accounts[proc->run].attempt_since + ELASTIC_SECONDS;
}

static bool can_step(const struct sim *sim, const struct process *proc)
{
    return is_living(proc) && (!proc->started || proc->killed ||
                               !(proc->awaited || proc->in_round || awaits_root(sim, proc) ||
                                 proc->meeting == CONNECTING || is_at_work(sim, proc)));
}

static void step_proc(struct sim *sim, struct process *proc)
{
    if (!proc->started) {
        start_plan(sim, proc);
    } else if (proc->killed) {
        exit_proc(sim, proc, 143);
    } else if (proc->meeting != MET && proc->meets->is_mpichs) {
        step_mpich_child(sim, proc);
    } else if (proc->meeting != MET) {
        step_meeting(sim, proc);
    } else if (wants_errand(sim, proc)) {
        proc->awaited = run_errand(sim, proc);
    } else if (proc->rounds_done <= (proc->run + proc->job) % 3) {
        report(proc, RANK_CONNECTED, 0);
        enter_round(sim, proc);
    } else {
        report(proc, RANK_FINALIZED, 0);
        exit_proc(sim, proc, 0);
    }
}

#endif
