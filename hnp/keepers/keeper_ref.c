#include "hnp/keepers/keeper_ref.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "hnp/hosts/secrets.h"
#include "ship/archive/digest.h"
#include "util/alloc.h"

static const double SECONDS_FOR_FILES = 10;

void keepers_init(struct keeper_set *set, struct client_ref *client, const struct run_spec *spec,
                  int run, const char *name)
{
    *set = (struct keeper_set){client, spec, run, .name = xstrdup(name)};
    streams_init(set);
}

void keepers_clear(struct keeper_set *set)
{
    free(set->by_host);
    free(set->run_json);
    free(set->name);
}

struct keeper_ref *keepers_find(const struct keeper_set *set, const struct host *host)
{
    return host->index < set->size ? set->by_host[host->index] : NULL;
}

struct keeper_ref *keepers_find_active(const struct keeper_set *set, const struct host *host)
{
    struct keeper_ref *keeper = keepers_find(set, host);

    return keeper && !keeper->ending ? keeper : NULL;
}

struct keeper_ref *keepers_from(const struct keeper_set *set, int host_index)
{
    for (int i = host_index; set->count && i < set->size; i++)
        if (set->by_host[i])
            return set->by_host[i];
    return NULL;
}

static void send_frame(void *owner, struct frame *frame)
{
    struct keeper_ref *keeper = owner;

    if (keeper->ending && frame->kind == FRAME_MESSAGE)
        return;
    keeper->messages += frame->kind == FRAME_MESSAGE;
    frame->run = keeper->set->run;
    keeper->set->sent_bytes += (long)(FRAME_HEADER_SIZE + frame->head.size + frame->data.size);
    host_send_frame(keeper->host, frame);
}

void keepers_send(struct keeper_set *set, const struct message *message)
{
    struct frame frame;
    CLEANUP_FREE char *json = message_to_frame(message, 0, &frame);

    EACH_KEEPER (keeper, set)
        send_frame(keeper, &frame);
}

void keepers_kill(struct keeper_set *set, int grace_ms)
{
    struct frame frame;
    CLEANUP_FREE char *json = message_to_frame(
        &(struct message){.type = MSG_KILL, .kill.grace_ms = grace_ms}, set->run, &frame);

    EACH_KEEPER (keeper, set) {
        keeper->messages += !keeper->ending;
        host_send_frame(keeper->host, &frame);
    }
}

void keepers_end_attempt(struct keeper_set *set)
{
    EACH_KEEPER (keeper, set)
        keeper->is_outdated = true;
    set->changes++;
    keepers_send(set,
                 &(struct message){.type = MSG_KILL, .kill = {0, run_grace_ms(set->spec), true}});
}

void keepers_forget_jobs(struct keeper_set *set)
{
    EACH_KEEPER (keeper, set)
        while (keeper->told.count)
            keeper_ref_forget_job(keeper, table_any_key(&keeper->told));
}

/* Sends an encoded message, and counts it among the plan bytes of --timing. */
static void send_planning(struct keeper_ref *keeper, const char *json)
{
    struct frame frame = {.kind = FRAME_MESSAGE, .head = {json, strlen(json)}};

    keeper->set->plan_bytes += (long)(FRAME_HEADER_SIZE + frame.head.size);
    send_frame(keeper, &frame);
}

/* Names the run's working directory by a hash of its secret name: unguessable, yet no leak of
 * it. */
static char *name_work(const struct keeper_set *set)
{
    if (!run_has_own_directory(set->spec))
        return NULL;
    return xasprintf("%.16s", digest_of(set->name, strlen(set->name)).text);
}

static void encode_run_message(struct keeper_set *set, int window, bool is_local,
                               bool lacks_secrets)
{
    const struct run_spec *spec = set->spec;
    CLEANUP_FREE char *work = name_work(set);
    CLEANUP(strv_clear) struct strv others = {0};

    if (lacks_secrets)
        secrets_list_others(spec, &others);
    struct run_message run = {
        .name = set->name,
        .env = lacks_secrets ? others : spec->inherited,
        .offer = spec->offer,
        .pmix_library = spec->pmix_library,
        .prefix = spec->prefix,
        .tmpdir = spec->tmpdir || !run_starts_in_work(spec) ? spec->tmpdir : spec->run_dir,
        .keep_detached = spec->keep_detached,
        .buffering = spec->output.buffering,
        .rows = spec->output.rows,
        .columns = spec->output.columns,
        .limits = spec->limits,
        .grace_ms = run_grace_ms(spec),
        .pmi_port = spec->pmi_port,
        .is_local = is_local,
        .survives = spec->survives,
        .restarts = run_may_restart(spec),
        .reports_usage = spec->reports_usage,
        .mounts = spec->mounts && !is_local,
        .results = run_results(spec),
        .collect = spec->collect ? spec->collect : "./muster-results-*",
        .collects_wdir = spec->collect != NULL,
        .window = window,
        .work = work,
        .spools = spec->detaches && !is_local && set->client->context->settings.reconnect > 0,
        .run_dir = spec->run_dir,
        .cache = spec->ship_cache,
    };

    free(set->run_json);
    set->run_json =
        message_to_frame(&(struct message){.type = MSG_RUN, .run = run}, 0, &(struct frame){0});
    set->window = window;
    set->is_local = is_local;
    set->lacks_secrets = lacks_secrets;
    set->has_kept_secrets |= lacks_secrets;
}

struct keeper_ref *keepers_open(struct keeper_set *set, struct host *host)
{
    struct keeper_ref *keeper = keepers_find(set, host);
    int window = output_window(host->registry->count);

    if (keeper)
        return keeper;
    bool is_local = host_is_local(host), lacks_secrets = secrets_are_kept_from(set->spec, host);
    if (set->window != window || set->is_local != is_local || set->lacks_secrets != lacks_secrets)
        encode_run_message(set, window, is_local, lacks_secrets);
    while (set->size <= host->index)
        (void)APPEND(set->by_host, set->size);
    keeper = set->by_host[host->index] = xmalloc(sizeof *keeper);
    *keeper = (struct keeper_ref){set, host,
                                  .peer = {send_frame, keeper, .table = &host->context->calls}};
    output_connect(keeper, window);
    set->count++;
    set->changes++;
    host_count_keeper(host, +1);
    send_planning(keeper, set->run_json);
    return keeper;
}

void keeper_ref_send_job(struct keeper_ref *keeper, const char *name, const char *json)
{
    table_put(&keeper->told, name, keeper);
    send_planning(keeper, json);
}

void keeper_ref_send_plan(struct keeper_ref *keeper, struct call *plan_call,
                          const struct message *plan, reply_handler *handle, void *owner)
{
    long before = keeper->set->sent_bytes;

    keeper->plans++;
    keeper->is_outdated = false;
    call(plan_call, &keeper->peer, plan, NO_DEADLINE, handle, owner);
    keeper->set->plan_bytes += keeper->set->sent_bytes - before;
}

void keeper_ref_forget_job(struct keeper_ref *keeper, const char *name)
{
    if (table_get(&keeper->told, name) == NULL)
        return;
    peer_send(&keeper->peer, &(struct message){.type = MSG_FORGET, .text = {name}});
    table_remove(&keeper->told, name);
}

void keeper_ref_end_update(struct keeper_ref *keeper, bool is_complete)
{
    keeper->updater = NULL;
    keeper->has_directory |= is_complete;
    context_ledger_changed(keeper->host->context); /* other jobs may be waiting for the host */
    context_wake(keeper->host->context);
}

static void note_path(struct keeper_ref *keeper, char **known, const char *path)
{
    if (path == NULL || (*known && strcmp(*known, path) == 0))
        return;
    free(*known);
    *known = xstrdup(path);
    keeper->set->changes++;
}

void keeper_ref_set_spool(struct keeper_ref *keeper, const char *path)
{
    note_path(keeper, &keeper->spool, path);
}

void keeper_ref_set_work(struct keeper_ref *keeper, const char *path)
{
    note_path(keeper, &keeper->last_work, path);
    free(keeper->work);
    keeper->work = xstrdup(path);
    keeper->awaited_until = path ? INFINITY : keeper->host->context->now + SECONDS_FOR_FILES;
}

void keeper_ref_drained(struct keeper_ref *keeper, const struct drained_message *drained)
{
    keeper->plans_drained = drained->plans;
    keeper->has_leftovers = drained->has_leftovers;
    keeper->clean_after = drained->is_clean ? drained->messages : 0;
}

void keeper_ref_note_home(struct keeper_ref *keeper, int plans)
{
    if (plans == keeper->plans)
        keeper_ref_set_work(keeper, NULL);
}

void keeper_ref_end(struct keeper_ref *keeper)
{
    long messages = keeper->messages;

    peer_send(&keeper->peer, &(struct message){.type = MSG_END});
    keeper->messages = messages;
    if (keeper->work && !keeper->ending)
        keeper->awaited_until = keeper->host->context->now + SECONDS_FOR_FILES;
    keeper->ending = true;
}

/* A message that has crossed its report may have made a file or a process. */
bool keeper_ref_is_as_good_as_done(const struct keeper_ref *keeper)
{
    return keeper->ending && keeper->clean_after >= keeper->messages;
}

void keeper_ref_abandon(struct keeper_ref *keeper)
{
    peer_send(&keeper->peer, &(struct message){.type = MSG_KILL});
    keeper_ref_end(keeper);
    host_set_abandoned(keeper->host, keeper->set->run, true);
}

void keepers_end(struct keeper_set *set)
{
    EACH_KEEPER (keeper, set)
        if (!keeper->ending)
            keeper_ref_end(keeper);
}

void keeper_ref_lose(struct keeper_ref *keeper, bool has_left)
{
    keeper->ending = true;
    stream_fail_all(&keeper->peer, !has_left);
    call_fail_all(&keeper->peer);
    context_wake(keeper->host->context);
}

void keeper_ref_free(struct keeper_ref *keeper)
{
    keeper->set->by_host[keeper->host->index] = NULL;
    keeper->set->count--;
    keeper->set->changes++;
    host_count_keeper(keeper->host, -1);
    context_ledger_changed(keeper->host->context);
    table_clear(&keeper->told, NULL);
    free(keeper->work);
    free(keeper->last_work);
    free(keeper->spool);
    free(keeper);
}

void answer_shared(struct asker *asker, struct message reply, struct shared_bytes *data)
{
    struct frame frame;

    if (asker->keeper == NULL)
        return;
    reply.type = asker->type;
    reply.id = asker->id;
    reply.is_reply = true;
    if (data)
        reply.data = (struct bytes){data->start, data->size};
    CLEANUP_FREE char *json = message_to_frame(&reply, 0, &frame);

    frame.shared = data;
    send_frame(asker->keeper, &frame);
    asker->keeper = NULL;
}

void answer(struct asker *asker, struct message reply)
{
    answer_shared(asker, reply, NULL);
}

void answer_status(struct asker *asker, enum reply_status status, const char *problem)
{
    answer(asker, (struct message){.status = status, .problem = problem});
}
