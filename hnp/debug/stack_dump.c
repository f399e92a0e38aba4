#include "hnp/debug/stack_dump.h"

#include <stdlib.h>

#include "hnp/debug/libdw_copy.h"
#include "hnp/debug/rank_stack.h"
#include "hnp/report/groups.h"
#include "hnp/run/job.h"
#include "util/alloc.h"

static const double SECONDS_TO_ANSWER = 25; /* a keeper gives up sooner */
static const double QUIET_SECONDS = 1;

struct asked_host {
    struct stack_dump *dump;
    struct host *host; /* NULL for one that has none of the ranks */
    struct call call;
    bool awaits_libdw; /* the host has no libdw, and the head's is still being read */
    bool was_sent_libdw;
    char *problem;
    struct message reply;
};

struct stack_dump {
    TAILQ_ENTRY(stack_dump) siblings;
    struct request *asker;
    char run[RUN_ID_DIGITS + 1]; /* the run's id, since the run may end first */
    double since, deadline;
    struct asked_host *hosts; /* by their index */
    int host_count;
    int settled;              /* so many of them, from the first on, are no longer awaited */
    struct ints lacking;      /* those that have come to await libdw */
    struct rank_stack *ranks; /* by job and rank */
    int rank_count;
    struct strv exits; /* the problems of ranks that are not running */
    struct libdw_copy *libdw;
};

static bool is_awaited(const struct asked_host *asked)
{
    return call_is_open(&asked->call) || asked->awaits_libdw;
}

static void give_up(struct asked_host *asked, const char *why)
{
    call_cancel(&asked->call);
    asked->awaits_libdw = false;
    asked->problem = xasprintf("not read: %s", why);
}

static void lack_libdw(struct asked_host *asked, const char *why)
{
    struct error text;

    error_set(&text, "its host has no libdw, and %s; install libdw1 or elfutils-libs there", why);
    give_up(asked, text.text);
}

static void await_libdw(struct asked_host *asked)
{
    struct stack_dump *dump = asked->dump;

    asked->awaits_libdw = true;
    *APPEND(dump->lacking.items, dump->lacking.count) = (int)(asked - dump->hosts);
}

static void on_reply(void *owner, const struct message *reply)
{
    struct asked_host *asked = owner;
    const char *problem = reply->problem ? reply->problem : "its host gave no reason";
    struct error why;

    error_set(&why, "cannot use ours (%s)", problem);
    if (reply->status == REPLY_OK)
        message_copy(reply, &asked->reply);
    else if (reply->status == REPLY_LOST)
        give_up(asked, "it has ended meanwhile");
    else if (reply->status == REPLY_TIMEOUT)
        give_up(asked, "its host does not answer");
    else if (reply->status != REPLY_NOT_FOUND)
        give_up(asked, problem);
    else if (asked->was_sent_libdw)
        lack_libdw(asked, why.text);
    else
        await_libdw(asked);
}

static void ask(struct stack_dump *dump, struct asked_host *asked, const struct message *request)
{
    const struct run *run = run_with_id(dump->asker->list, dump->run);
    struct keeper_ref *keeper =
        run ? keepers_find_active(&run->request.keepers, asked->host) : NULL;

    asked->awaits_libdw = false;
    if (keeper)
        call(&asked->call, &keeper->peer, request, dump->deadline, on_reply, asked);
    else
        give_up(asked, "it has ended meanwhile");
}

static void add_job(struct stack_dump *dump, const struct job *job)
{
    for (int i = 0; job->phase >= JOB_STARTING && i < job->map->rank_count; i++) {
        struct rank_stack *rank = APPEND(dump->ranks, dump->rank_count);
        struct host *host = job_host_of(job, i);

        *rank = (struct rank_stack){.who = {job->number, i}, .host = host->name};
        if (job->ranks[i].state == RANK_EXITED) {
            strv_take(&dump->exits, xasprintf("exited with status %d", job->ranks[i].status));
            rank->problem = dump->exits.items[dump->exits.count - 1];
        } else {
            dump->hosts[host->index] = (struct asked_host){dump, .host = host};
        }
    }
}

void stack_dump_begin(struct stack_dumps *dumps, struct request *asker, struct run *run)
{
    struct stack_dump *dump = xcalloc(1, sizeof *dump);

    dump->asker = asker;
    memcpy(dump->run, run->id, sizeof dump->run);
    dump->since = asker->context->now;
    dump->deadline = dump->since + SECONDS_TO_ANSWER;
    dump->host_count = asker->list->registry->count;
    dump->hosts = xcalloc((size_t)dump->host_count, sizeof *dump->hosts);
    TAILQ_INSERT_TAIL(dumps, dump, siblings);
    EACH (job, &run->jobs)
        add_job(dump, job);
    for (int i = 0; i < dump->host_count; i++)
        if (dump->hosts[i].host)
            ask(dump, &dump->hosts[i], &(struct message){.type = MSG_STACKS});
}

static struct stack_dump *find(const struct stack_dumps *dumps, const struct request *asker)
{
    EACH (dump, dumps)
        if (dump->asker == asker)
            return dump;
    return NULL;
}

bool stack_dump_is_open(const struct stack_dumps *dumps, const struct request *asker)
{
    return find(dumps, asker) != NULL;
}

static void send_libdw(struct stack_dump *dump, struct asked_host *asked)
{
    const struct libdw_copy *copy = dump->libdw;

    if (copy->task.is_busy) {
        lack_libdw(asked, "this machine's could not be read in time");
    } else if (copy->sizes.count == 0) {
        lack_libdw(asked, "nor has this machine");
    } else if (copy->machine && strcmp(copy->machine, asked->host->architecture) != 0) {
        lack_libdw(asked, "this machine's is for another architecture");
    } else {
        asked->was_sent_libdw = true;
        ask(dump, asked,
            &(struct message){.type = MSG_STACKS,
                              .data = {copy->content.bytes, copy->content.size},
                              .libdw = {copy->sizes}});
    }
}

static void serve_lacking(struct stack_dump *dump)
{
    if (dump->libdw == NULL)
        dump->libdw = libdw_copy_start(dump->asker->context);
    if (dump->libdw->task.is_busy && !context_is_due(dump->asker->context, dump->deadline))
        return;
    for (int i = 0; i < dump->lacking.count; i++)
        if (dump->hosts[dump->lacking.items[i]].awaits_libdw)
            send_libdw(dump, &dump->hosts[dump->lacking.items[i]]);
    dump->lacking.count = 0;
}

/* Returns NULL if there is none. A broken link matters only once the hosts before it are done. */
static const struct host *first_awaited(struct stack_dump *dump)
{
    for (; dump->settled < dump->host_count; dump->settled++) {
        struct asked_host *asked = &dump->hosts[dump->settled];

        if (is_awaited(asked) && asked->host->is_reconnecting)
            give_up(asked, "its host's link is broken");
        if (is_awaited(asked))
            return asked->host;
    }
    return NULL;
}

static bool are_below(const struct ints *indexes, int count)
{
    for (int i = 0; i < indexes->count; i++)
        if (indexes->items[i] < 0 || indexes->items[i] >= count)
            return false;
    return true;
}

static void assign_processes(struct stack_dump *dump, const struct asked_host *asked)
{
    const struct stacks *stacks = &asked->reply.stacks;

    for (int i = 0; i < stacks->process_count; i++) {
        const struct stack_process *process = &stacks->processes[i];
        struct rank_stack *rank =
            bsearch(&(struct sender){process->job, process->rank}, dump->ranks,
                    (size_t)dump->rank_count, sizeof *rank, sender_compare);
        bool is_sound = rank && rank->host == asked->host->name &&
                        are_below(&process->python, stacks->frame_count);

        for (int thread = 0; thread < process->thread_count; thread++)
            is_sound &= are_below(&process->threads[thread].frames, stacks->frame_count);
        if (is_sound) {
            rank->process = process;
            rank->frames = stacks->frames;
        }
    }
}

static void gather(struct stack_dump *dump, struct groups *notes)
{
    const struct registry *registry = dump->asker->list->registry;

    if (dump->rank_count)
        qsort(dump->ranks, (size_t)dump->rank_count, sizeof *dump->ranks, sender_compare);
    for (struct asked_host *asked = dump->hosts; asked < dump->hosts + dump->host_count; asked++) {
        if (asked->host == NULL)
            continue;
        assign_processes(dump, asked);
        if (asked->was_sent_libdw && asked->problem == NULL)
            group_add(notes, "no libdw is installed, so this machine's was sent",
                      asked->host->name);
        if (asked->reply.stacks.note)
            group_add(notes, asked->reply.stacks.note, asked->host->name);
    }
    for (struct rank_stack *rank = dump->ranks; rank < dump->ranks + dump->rank_count; rank++) {
        int index = registry_find(registry, rank->host)->index; /* a later host's, after a merge */
        const char *problem = index < dump->host_count ? dump->hosts[index].problem : NULL;

        if (rank->problem == NULL)
            rank->problem = problem ? problem : "not running";
    }
}

static void print(struct stack_dump *dump)
{
    struct request *asker = dump->asker;
    CLEANUP(groups_clear) struct groups notes = {0};
    struct text text;

    gather(dump, &notes);
    groups_print(text_open(&text), "muster: ", &notes);
    client_show_progress(&asker->client, "");
    client_print(&asker->client, FRAME_STDERR, &text);
    if (dump->rank_count == 0)
        client_say(&asker->client, "no rank has started yet; --status says what the run waits for");
    if (asker->kind == REQUEST_STACKS_JSON)
        rank_stacks_print_json(text_open(&text), dump->ranks, dump->rank_count, dump->run);
    else
        rank_stacks_print(text_open(&text), dump->ranks, dump->rank_count, asker->spec->verbose);
    client_print(&asker->client, run_of(asker) ? FRAME_STDERR : FRAME_STDOUT, &text);
}

bool stack_dump_advance(struct stack_dumps *dumps, struct request *asker)
{
    struct stack_dump *dump = find(dumps, asker);
    struct error line;

    if (dump == NULL)
        return false;
    if (dump->lacking.count)
        serve_lacking(dump);
    const struct host *awaited = first_awaited(dump);

    if (awaited == NULL) {
        print(dump);
        stack_dump_drop(dumps, asker);
    } else if (client_progress_is_due(&asker->client, dump->since + QUIET_SECONDS)) {
        error_set(&line, "muster: waiting for the stacks of %s", awaited->name);
        client_show_progress(&asker->client, line.text);
        context_is_due(asker->context, asker->client.progress_at);
    }
    return awaited != NULL;
}

void stack_dump_drop(struct stack_dumps *dumps, const struct request *asker)
{
    struct stack_dump *dump = find(dumps, asker);

    if (dump == NULL)
        return;
    TAILQ_REMOVE(dumps, dump, siblings);
    for (int i = 0; i < dump->host_count; i++) {
        call_cancel(&dump->hosts[i].call);
        free(dump->hosts[i].problem);
        message_release(&dump->hosts[i].reply);
    }
    if (dump->libdw)
        task_release(&dump->libdw->task);
    strv_clear(&dump->exits);
    ints_clear(&dump->lacking);
    free(dump->hosts);
    free(dump->ranks);
    free(dump);
}
