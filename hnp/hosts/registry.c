#include "hnp/hosts/registry.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "util/alloc.h"

enum {
    MOST_OUTAGES_TOLD = 4 /* at a time: a head that was suspended loses all its links */
};

static void note_allocation(struct registry *registry, const struct host_list *allocation)
{
    for (int i = 0; allocation && i < allocation->count; i++) {
        const char *name = allocation->entries[i].name;
        CLEANUP_FREE char *stem = xstrndup(name, strcspn(name, "."));

        table_put(&registry->allocated, name, registry);
        table_put(&registry->allocated, stem, registry);
    }
}

void registry_init(struct registry *registry, struct context *context,
                   const struct registry_handler *handler, void *owner)
{
    *registry = (struct registry){context, handler, owner, .heartbeat_at = context->now,
                                  .listening_since = context->now};
    TAILQ_INIT(&registry->news.changed);
    note_allocation(registry, context->settings.allocation);
}

void registry_clear(struct registry *registry)
{
    for (int i = 0; i < registry->count; i++)
        host_free(registry->hosts[i]);
    free(registry->hosts);
    table_clear(&registry->by_name, NULL);
    table_clear(&registry->by_machine, NULL);
    table_clear(&registry->allocated, NULL);
    table_clear(&registry->topology_asked, NULL);
    table_clear(&registry->topologies, topology_release);
}

struct host *registry_find(const struct registry *registry, const char *name)
{
    return table_get(&registry->by_name, name);
}

struct host *registry_find_successor(const struct registry *registry, const char *name)
{
    const struct host *host = registry_find(registry, name);

    if (host == NULL || host->link || host->machine == NULL || host->is_twin ||
        registry->context->settings.hosts_are_pretend)
        return NULL;
    return table_get(&registry->by_machine, host->machine);
}

bool registry_trusts(const struct host *host)
{
    return host_is_local(host) || host_is_here(host) ||
           (host->link && strcmp(host->context->io.kind(host->link), "slurm") == 0) ||
           (!host->user && !host->port && table_get(&host->registry->allocated, host->name));
}

static void add_alias(struct host *host, const char *name)
{
    host_add_alias(host, name);
    table_put(&host->registry->by_name, name, host);
}

struct host *registry_find_member(struct registry *registry, const struct named_host *named)
{
    const struct context *context = registry->context;
    struct host *host = registry_find(registry, named->name);

    if (host && host->member)
        return host;
    if (context->settings.hosts_are_pretend ||
        !context->io.is_here(&(struct link_target){named->name, named->user, named->port, false}))
        return NULL;
    for (int i = 0; i < registry->count; i++) {
        if (registry->hosts[i]->member && host_is_here(registry->hosts[i])) {
            add_alias(registry->hosts[i], named->name);
            return registry->hosts[i];
        }
    }
    return NULL;
}

struct host *registry_add(struct registry *registry, const struct named_host *named)
{
    struct host *host = registry_find(registry, named->name);

    if (host == NULL) {
        host =
            host_create(registry->context, registry, &registry->news, registry->count, named->name);
        *APPEND(registry->hosts, registry->count) = host;
        table_put(&registry->by_name, host->name, host);
    }
    host_set_login(host, named);
    return host;
}

static void remove_if_ours(struct table *table, const char *key, const struct host *host)
{
    if (key && table_get(table, key) == host)
        table_remove(table, key);
}

static void stop_asking_for_topology(struct host *host)
{
    struct registry *registry = host->registry;

    if (host->topology_hash && table_get(&registry->topology_asked, host->topology_hash)) {
        remove_if_ours(&registry->topology_asked, host->topology_hash, host);
        registry->has_topology_news = true;
    }
}

void registry_lose(struct host *host, const char *why)
{
    bool was_up = host->state == HOST_UP;

    context_wake(host->context);
    host_set_problem(host, why);
    host_close(host);
    if (was_up)
        host->registry->handler->lost(host->registry->owner, host);
}

void registry_cut_off(struct host *host, struct error *why)
{
    error_set(why, "its daemon was %s: %s", host_has_spoken(host) ? "cut off" : "refused",
              why->text);
    registry_lose(host, why->text);
}

static int learn_topology(struct host *host, const char *text, struct error *err)
{
    struct table *known = &host->registry->topologies;

    stop_asking_for_topology(host);
    if (table_get(known, host->topology_hash))
        return 0;
    struct topology *topology = topology_decode(text ? text : "", err);
    if (topology == NULL)
        return fail(err, "it sent a bad topology: %s", err->text);
    table_put(known, host->topology_hash, topology);
    return 0;
}

/* Whether two hosts on one machine are to be merged. Either may be the one that was added late,
 * since the other may have been down at the time. */
static bool are_one_host(const struct host *host, const struct host *known)
{
    return (host->may_be_alias || known->may_be_alias) && !(host->is_twin && known->is_twin) &&
           !host->context->settings.hosts_are_pretend;
}

static void merge(struct host *host, struct host *known)
{
    remove_if_ours(&host->registry->by_machine, host->machine, host);
    host_close(host);
    host_set_alias_of(host, known);
    add_alias(known, host->name);
    for (int i = 0; i < host->aliases.count; i++)
        add_alias(known, host->aliases.items[i]);
    host_drop_aliases(host);
    host->registry->handler->merged(host->registry->owner, host);
}

/* By the time a host that has left is named again, its other names may mean other machines. */
static void forget_aliases(struct host *host)
{
    struct registry *registry = host->registry;

    if (host->aliases.count == 0)
        return;
    for (int i = 0; i < host->aliases.count; i++)
        table_remove(&registry->by_name, host->aliases.items[i]);
    for (int i = 0; i < registry->count; i++) {
        struct host *other = registry->hosts[i];

        if (strv_has(&host->aliases, other->name)) {
            host_end_alias(other);
            table_put(&registry->by_name, other->name, other);
        }
    }
    host_drop_aliases(host);
}

static int take_hello(struct host *host, const struct hello_message *hello, struct error *err)
{
    struct host *known = table_get(&host->registry->by_machine, hello->machine);
    bool is_same = known && known != host && are_one_host(host, known);

    remove_if_ours(&host->registry->by_machine, host->machine, host);
    if (is_same && host_has_spoken(known)) {
        merge(host, known);
        return 0;
    }
    host_take_hello(host, hello);
    if (known && known != host && host_has_spoken(known))
        host_set_twins(host, known);
    else
        table_put(&host->registry->by_machine, hello->machine, host);
    /* A host that has posed as the head must not pass its place in a run on to the real one. */
    if (is_same && (known->member || known->claims) && !host_is_on_head(host))
        merge(known, host);
    return hello->topology ? learn_topology(host, hello->topology, err) : 0;
}

static int take_message(void *owner, struct message *message, struct error *err)
{
    struct host *host = owner;
    bool greeted = host_has_spoken(host);

    if (message->type == MSG_HELLO && !greeted)
        return take_hello(host, &message->hello, err);
    if (message->type == MSG_HEARTBEAT && greeted) {
        if (message->heartbeat.taken.cpus)
            host_set_taken(host, message->heartbeat.taken);
        if (message->heartbeat.network.stack)
            host_set_network(host, &message->heartbeat.network);
        return 0;
    }
    return fail(err, "it sent an unexpected %s message", message_name(message->type));
}

static int take_frame(struct host *host, const struct frame *frame, struct error *err)
{
    static const struct peer_handler handler = {.message = take_message};

    if (frame->run != 0 && host->state == HOST_UP)
        return host->registry->handler->frame(host->registry->owner, host, frame, err);
    if (frame->run != 0 || frame->kind != FRAME_MESSAGE)
        return fail(err, "it sent an unexpected frame");
    context_wake(host->context);
    return peer_take_frame(&host->daemon, frame, &handler, host, err);
}

static void on_frame(void *host, const struct frame *frame)
{
    struct error err;

    if (take_frame(host, frame, &err) < 0)
        registry_cut_off(host, &err);
}

static void on_closed(void *host, const char *why)
{
    registry_lose(host, why ? why : "its daemon ended");
}

static void on_asked(void *host, const struct ask_message *question)
{
    host_take_question(host, question);
}

static void on_interrupted(void *owner, const char *why)
{
    struct host *host = owner;
    struct registry *registry = host->registry;
    struct error news;

    context_wake(host->context);
    host_set_reconnecting(host, why != NULL);

    if (why)
        error_set(&news, "%s: %s; reconnecting for up to %g s", host->name, why,
                  host->context->settings.reconnect);
    else
        error_set(&news, "%s: reconnected", host->name);
    context_log(host->context, "%s", news.text);
    if (registry->news.reconnecting + !why <= MOST_OUTAGES_TOLD)
        registry->handler->news(registry->owner, host, news.text);
}

void registry_connect(struct host *host, bool may_ask)
{
    static const struct link_handler handler = {on_frame, on_closed, on_asked, on_interrupted};

    if (host->state == HOST_DOWN)
        host_open(host, &handler, may_ask);
}

void registry_pause(struct registry *registry, bool paused)
{
    registry->listening_since = registry->context->now;
    for (int i = 0; i < registry->count; i++)
        if (host_has_spoken(registry->hosts[i]))
            host_pause(registry->hosts[i], paused);
}

bool registry_await_devices(struct registry *registry)
{
    for (int i = 0; registry->news.has_unasked && i < registry->count; i++)
        host_ask_for_devices(registry->hosts[i]);
    registry->news.has_unasked = false;
    return registry->news.without_devices == 0;
}

static void on_topology(void *host, const struct message *reply)
{
    struct error err;

    if (reply->status == REPLY_LOST)
        stop_asking_for_topology(host);
    else if (learn_topology(host, reply->text.text, &err) < 0)
        registry_cut_off(host, &err);
}

/* Hosts with the same topology report the same hash, and only one of them is asked for the
 * topology. */
static void complete_greeting(struct registry *registry, struct host *host)
{
    const struct topology *topology = table_get(&registry->topologies, host->topology_hash);

    if (topology) {
        host_set_up(host, topology);
        context_log(host->context, "%s is up (%s)", host->name, host->context->io.kind(host->link));
    } else if (table_get(&registry->topology_asked, host->topology_hash) == NULL) {
        table_put(&registry->topology_asked, host->topology_hash, host);
        call(&host->topology_call, &host->daemon, &(struct message){.type = MSG_TOPOLOGY},
             NO_DEADLINE, on_topology, host);
    }
}

static void check_link(struct host *host, bool beats)
{
    struct error err;

    if (!host_has_spoken(host) || host->context->settings.link_timeout == 0)
        return;
    if (beats)
        peer_send(&host->daemon, &(struct message){.type = MSG_HEARTBEAT});
    if (host_check_silence(host, host->registry->listening_since, &err) < 0)
        registry_lose(host, err.text);
}

/* A run does not try a login that needs typing again and again: its restart asks the user. */
static bool is_sought(const struct host *host)
{
    return host->state == HOST_DOWN &&
           (host->member || (host->seekers && !host->was_asked && !host->leaving));
}

/* This runs first in a turn, so `next_deadline` at its end comes only from the links. */
static void check_links(struct registry *registry)
{
    struct context *context = registry->context;
    double interval = silence_between_beats(context->settings.link_timeout);
    bool beats = interval > 0 && registry->heartbeat_at <= context->now;

    /* A late beat means that we were stopped or starved, and so could not have heard anyone. */
    if (beats && context->now > registry->heartbeat_at + interval + pause_for_pass(registry->count))
        registry->listening_since = context->now;
    if (beats)
        registry->heartbeat_at = context->now + interval;
    if (interval > 0)
        context_is_due(context, registry->heartbeat_at);
    registry->links_checked_at = context->now;
    context->links_due = INFINITY;
    for (int i = 0; i < registry->count; i++) {
        check_link(registry->hosts[i], beats);
        if (is_sought(registry->hosts[i]) && context_is_due(context, registry->hosts[i]->retry_at))
            host_note_change(registry->hosts[i]);
    }
    context_check_links_by(context, context->next_deadline);
}

static bool are_links_due(const struct registry *registry)
{
    double earliest = registry->links_checked_at + pause_for_pass(registry->count);

    return context_is_due(registry->context, MAX(registry->context->links_due, earliest));
}

void registry_begin_turn(struct registry *registry)
{
    if (are_links_due(registry))
        check_links(registry);
    for (int i = 0; registry->has_topology_news && i < registry->count; i++)
        if (registry->hosts[i]->state == HOST_GREETED)
            host_note_change(registry->hosts[i]);
    registry->has_topology_news = false;
    EACH (host, &registry->news.changed)
        if (host->state == HOST_GREETED)
            complete_greeting(registry, host);
}

static void settle(struct host *host)
{
    struct context *context = host->context;

    if (host->link && host->state == HOST_UP)
        host_release_cpu_lock(host);
    if (host->link && !host->member && !host->keepers && !host_is_wanted(host)) {
        context_log(context, "%s has left", host->name);
        host_close(host);
        context_wake(context);
    } else if (is_sought(host) && context_is_due(context, host->retry_at)) {
        registry_connect(host, false);
    } else if (is_sought(host)) {
        context_check_links_by(context, host->retry_at);
    }
    if (!host->link && !host->member && !host->claims)
        forget_aliases(host);
    host_forget_change(host);
}

void registry_end_turn(struct registry *registry)
{
    while (!TAILQ_EMPTY(&registry->news.changed))
        settle(TAILQ_FIRST(&registry->news.changed));
}
