#include "hnp/debug/stack_dump.h"

#include <stdlib.h>

#include "hnp/debug/libdw_copy.h"
#include "hnp/debug/rank_stack.h"
#include "hnp/report/groups.h"
#include "hnp/run/job.h"

static const double SECONDS_TO_ANSWER = 25; /* a keeper gives up sooner */
static const double QUIET_SECONDS = 1;

struct asked_host {
    struct host *host; /* NULL for one that has none of the ranks */
    enum {
        STACKS_ASKED,
        STACKS_LACK_LIBDW,
        STACKS_SETTLED
    } state;
    bool was_sent_libdw;
    char *problem;
    struct message reply;
};

struct stack_dump {
    TAILQ_ENTRY(stack_dump) siblings;
    struct request *asker;
    char run[RUN_ID_DIGITS + 1]; /* which may end meanwhile */
    int id;
    double since;
    struct asked_host *hosts; /* by their index */
    int host_count;
    struct rank_stack *ranks; /* by job and rank */
    int rank_count;
    struct strv exits; /* the problems of ranks that are not running */
    struct libdw_copy *libdw;
};

static void settle(struct asked_host *asked, const char *why)
{
    asked->state = STACKS_SETTLED;
    asked->problem = xasprintf("not read: %s", why);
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
            dump->hosts[host->index].host = host;
        }
    }
}

void stack_dump_begin(struct stack_dumps *dumps, struct request *asker, struct run *run)
{
    struct stack_dump *dump = xcalloc(1, sizeof *dump);

    dump->asker = asker;
    memcpy(dump->run, run->id, sizeof dump->run);
    dump->id = context_next_id(asker->context);
    dump->since = asker->context->now;
    dump->host_count = asker->list->registry->count;
    dump->hosts = xcalloc((size_t)dump->host_count, sizeof *dump->hosts);
    TAILQ_INSERT_TAIL(dumps, dump, siblings);
    EACH (job, &run->jobs)
        add_job(dump, job);
    EACH_KEEPER (keeper, &run->request.keepers) {
        struct asked_host *asked = &dump->hosts[keeper->host->index];

        if (asked->host && host_has_old_daemon(asked->host))
            settle(asked, "its host's muster is too old (--daemon-path)");
        else if (asked->host)
            keeper_ref_send(keeper, &(struct message){.type = MSG_STACKS, .id = dump->id});
    }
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

static void lack_libdw(struct asked_host *asked, const char *why)
{
    struct error text;

    error_set(&text, "its host has no libdw, and %s; install libdw1 or elfutils-libs there", why);
    settle(asked, text.text);
}

static void take_reply(struct asked_host *asked, const struct message *reply)
{
    const char *text = reply->reply.text ? reply->reply.text : "its host gave no reason";
    struct error why;

    if (reply->reply.status == REPLY_OK) {
        asked->state = STACKS_SETTLED;
        message_copy(reply, &asked->reply);
    } else if (reply->reply.status != REPLY_NOT_FOUND) {
        settle(asked, text);
    } else if (asked->was_sent_libdw) {
        error_set(&why, "cannot use ours (%s)", text);
        lack_libdw(asked, why.text);
    } else {
        asked->state = STACKS_LACK_LIBDW;
    }
}

bool stack_dumps_take_reply(struct stack_dumps *dumps, const struct host *host,
                            const struct message *reply)
{
    EACH (dump, dumps) {
        if (dump->id != reply->id || host->index >= dump->host_count)
            continue;
        if (dump->hosts[host->index].state == STACKS_ASKED)
            take_reply(&dump->hosts[host->index], reply);
        return true;
    }
    return false;
}

static void send_libdw(struct stack_dump *dump, struct asked_host *asked, struct keeper_ref *keeper)
{
    if (dump->libdw == NULL)
        dump->libdw = libdw_copy_start(dump->asker->context);
    const struct libdw_copy *copy = dump->libdw;

    if (copy->task.is_busy)
        return;
    if (copy->sizes.count == 0) {
        lack_libdw(asked, "nor has this machine");
        return;
    }
    asked->state = STACKS_ASKED;
    asked->was_sent_libdw = true;
    keeper_ref_send(keeper, &(struct message){.type = MSG_STACKS,
                                              .id = dump->id,
                                              .data = {copy->content.bytes, copy->content.size},
                                              .stacks = {copy->sizes}});
}

static void advance_host(struct stack_dump *dump, struct asked_host *asked, const struct run *run)
{
    struct keeper_ref *keeper =
        run ? keepers_find_active(&run->request.keepers, asked->host) : NULL;

    if (keeper == NULL)
        settle(asked, "it has ended meanwhile");
    else if (asked->host->is_reconnecting)
        settle(asked, "its host's link is broken");
    else if (context_is_due(dump->asker->context, dump->since + SECONDS_TO_ANSWER))
        settle(asked, "its host does not answer");
    else if (asked->state == STACKS_LACK_LIBDW)
        send_libdw(dump, asked, keeper);
}

static int by_rank(const void *one, const void *other)
{
    const struct sender *a = one, *b = other;

    return a->job != b->job ? a->job - b->job : a->rank - b->rank;
}

static bool are_below(const struct ints *indexes, int count)
{
    for (int i = 0; i < indexes->count; i++)
        if (indexes->items[i] < 0 || indexes->items[i] >= count)
            return false;
    return true;
}

static void file_processes(struct stack_dump *dump, const struct asked_host *asked)
{
    const struct stacks *stacks = &asked->reply.reply.stacks;

    for (int i = 0; i < stacks->process_count; i++) {
        const struct stack_process *process = &stacks->processes[i];
        struct rank_stack *rank =
            bsearch(&(struct sender){process->job, process->rank}, dump->ranks,
                    (size_t)dump->rank_count, sizeof *rank, by_rank);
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
        qsort(dump->ranks, (size_t)dump->rank_count, sizeof *dump->ranks, by_rank);
    for (struct asked_host *asked = dump->hosts; asked < dump->hosts + dump->host_count; asked++) {
        if (asked->host == NULL)
            continue;
        file_processes(dump, asked);
        if (asked->was_sent_libdw && asked->problem == NULL)
            group_add(notes, "no libdw is installed, so this machine's was sent",
                      asked->host->name);
        if (asked->reply.reply.stacks.note)
            group_add(notes, asked->reply.reply.stacks.note, asked->host->name);
    }
    for (struct rank_stack *rank = dump->ranks; rank < dump->ranks + dump->rank_count; rank++) {
        const char *problem = dump->hosts[registry_find(registry, rank->host)->index].problem;

        if (rank->problem == NULL)
            rank->problem = problem ? problem : "not running";
    }
}

static void print(struct stack_dump *dump)
{
    struct request *asker = dump->asker;
    struct groups notes = {0};
    struct text text;

    gather(dump, &notes);
    groups_print(text_open(&text), "muster: ", &notes);
    client_show_progress(&asker->client, "");
    client_print(&asker->client, FRAME_STDERR, &text);
    groups_clear(&notes);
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
    const struct host *awaited = NULL;
    struct error line;

    if (dump == NULL)
        return false;
    const struct run *run = run_with_id(asker->list, dump->run);

    for (struct asked_host *asked = dump->hosts; asked < dump->hosts + dump->host_count; asked++) {
        if (asked->host && asked->state != STACKS_SETTLED)
            advance_host(dump, asked, run);
        if (asked->host && asked->state != STACKS_SETTLED)
            awaited = asked->host;
    }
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
        free(dump->hosts[i].problem);
        message_release(&dump->hosts[i].reply);
    }
    if (dump->libdw)
        task_release(&dump->libdw->task);
    strv_clear(&dump->exits);
    free(dump->hosts);
    free(dump->ranks);
    free(dump);
}
