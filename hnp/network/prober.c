#include "hnp/network/prober.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "hnp/hosts/registry.h"
#include "util/alloc.h"

enum {
    MOST_ADDRESSES = 32,
    REMEMBERED_PER_HOST = 64,
    SHARING_SECONDS = 20, /* well within the time after which a daemon closes a listener unasked */
};

struct key {
    char text[48];
};

struct listener {
    TAILQ_ENTRY(listener) siblings;
    struct prober *prober;
    struct host *host;
    struct key key;
    int token;
    long login; /* of its daemon */
    double since;
    struct call call;
    struct message reply;
    TAILQ_HEAD(, probe_attempt) attempts;
};

struct probe_attempt {
    LIST_ENTRY(probe_attempt) all;
    TAILQ_ENTRY(probe_attempt) siblings; /* those of its listener */
    struct listener *listener;
    struct probe *probe;
    struct probe_terms terms;
    struct probed_address *addresses;
    struct dial_target *targets; /* those of the addresses that are DIAL_UNTRIED */
    int count, target_count;
    long versions;
    struct call call;
};

static struct key key_of(const struct host *from, const struct host *to, struct port_range ports)
{
    struct key key;

    snprintf(key.text, sizeof key.text, "%x %x %x %x", from->index, to->index, ports.first,
             ports.last);
    return key;
}

static void release(void *value)
{
    struct probe *probe = value;

    if (--probe->holders > 0)
        return;
    free(probe->addresses);
    free(probe);
}

static bool has_daemon(const struct listener *listener)
{
    return host_has_spoken(listener->host) && listener->host->login == listener->login;
}

static void close_listener(struct listener *listener)
{
    struct table *shared = &listener->prober->listeners;

    call_cancel(&listener->call);
    if (has_daemon(listener))
        peer_send(&listener->host->daemon,
                  &(struct message){.type = MSG_LISTEN, .listen.token = listener->token});
    if (table_get(shared, listener->key.text) == listener)
        table_remove(shared, listener->key.text);
    TAILQ_REMOVE(&listener->prober->open, listener, siblings);
    message_release(&listener->reply);
    free(listener);
}

static void end_attempt(struct probe_attempt *attempt)
{
    struct listener *listener = attempt->listener;

    call_cancel(&attempt->call);
    LIST_REMOVE(attempt, all);
    if (listener)
        TAILQ_REMOVE(&listener->attempts, attempt, siblings);
    if (listener && TAILQ_EMPTY(&listener->attempts) && !listener->prober->keeps_listeners)
        close_listener(listener);
    attempt->probe->attempt = NULL;
    release(attempt->probe);
    free(attempt->addresses);
    free(attempt->targets);
    free(attempt);
}

static void complete(struct probe_attempt *attempt)
{
    struct probe *probe = attempt->probe;

    free(probe->addresses);
    probe->addresses = attempt->addresses;
    probe->count = attempt->count;
    probe->is_answered = true;
    probe->answered_at = probe->from->context->now;
    probe->versions = attempt->versions;
    probe->waited_ms = attempt->terms.is_hasty ? 0 : attempt->terms.wait_ms;
    attempt->addresses = NULL;
    end_attempt(attempt);
}

static void take_outcome(struct probed_address *address, const struct dial_outcome *outcome)
{
    struct subnet source;

    address->result = outcome->result;
    address->microseconds = outcome->microseconds;
    if (outcome->source && subnet_parse(outcome->source, &source))
        address->source = subnet_address(&source);
}

/* A host that has been lost meanwhile refuses for that reason, which says nothing of the way. */
static void on_dialled(void *owner, const struct message *reply)
{
    struct probe_attempt *attempt = owner;

    if (reply->status != REPLY_OK || reply->dialled.outcome_count != attempt->target_count ||
        !has_daemon(attempt->listener)) {
        end_attempt(attempt);
        return;
    }
    for (int i = 0, next = 0; i < attempt->count; i++)
        if (attempt->addresses[i].result == DIAL_UNTRIED)
            take_outcome(&attempt->addresses[i], &reply->dialled.outcomes[next++]);
    complete(attempt);
}

static void dial(struct probe_attempt *attempt)
{
    struct listen_reply listener = attempt->listener->reply.listening;
    struct message request = {
        .type = MSG_DIAL,
        .dial = {attempt->targets, attempt->target_count, listener, attempt->terms.wait_ms,
                 attempt->terms.is_hasty},
    };

    if (listener.port && listener.secret && host_has_spoken(attempt->probe->from))
        call(&attempt->call, &attempt->probe->from->daemon, &request, NO_DEADLINE, on_dialled,
             attempt);
    else
        end_attempt(attempt);
}

static void on_listening(void *owner, const struct message *reply)
{
    struct listener *listener = owner;

    message_copy(reply, &listener->reply);
    EACH (attempt, &listener->attempts) /* the last one may free the listener */
        dial(attempt);
}

static bool has_failed(const struct listener *listener)
{
    return !call_is_open(&listener->call) && listener->reply.listening.port == 0;
}

static struct listener *listener_on(struct prober *prober, struct host *host,
                                    struct port_range ports)
{
    struct key key = key_of(host, host, ports);
    struct listener *listener = table_get(&prober->listeners, key.text);

    if (listener && has_daemon(listener) && !has_failed(listener) &&
        host->context->now < listener->since + SHARING_SECONDS)
        return listener;
    listener = xmalloc(sizeof *listener);
    *listener = (struct listener){.prober = prober,
                                  host,
                                  key,
                                  context_next_id(host->context),
                                  host->login,
                                  .since = host->context->now};
    TAILQ_INIT(&listener->attempts);
    table_put(&prober->listeners, key.text, listener);
    TAILQ_INSERT_TAIL(&prober->open, listener, siblings);
    call(&listener->call, &host->daemon,
         &(struct message){.type = MSG_LISTEN, .listen = {listener->token, ports}}, NO_DEADLINE,
         on_listening, listener);
    return listener;
}

/* A VPN often answers before a wireless LAN does, which is better all the same. */
static int merit_of(const struct interface *interface)
{
    return interface->is_vpn ? 0 : MAX(interface->speed, 1);
}

static void list_addresses(struct probe_attempt *attempt, const struct host *from,
                           const struct host *to)
{
    attempt->addresses = xcalloc((size_t)to->network.interface_count, sizeof *attempt->addresses);
    for (int i = 0; i < to->network.interface_count && attempt->count < MOST_ADDRESSES; i++) {
        const struct interface *interface = &to->network.interfaces[i];

        if (!interface_is_worth_dialling(to, i, from))
            continue;
        struct probed_address *address = &attempt->addresses[attempt->count++];

        snprintf(address->interface, sizeof address->interface, "%s", interface->name);
        address->address = interface_address(interface);
        if (host_find_address(from, address->address.text) >= 0)
            address->result = DIAL_OWN;
        else
            *APPEND(attempt->targets, attempt->target_count) =
                (struct dial_target){address->address.text, merit_of(interface)};
    }
}

static void begin_attempt(struct prober *prober, struct probe *probe,
                          const struct probe_terms *terms)
{
    struct probe_attempt *attempt = probe->attempt = xmalloc(sizeof *attempt);

    *attempt = (struct probe_attempt){
        .probe = probe,
        .terms = *terms,
        .versions = probe->from->network_version + probe->to->network_version,
    };
    probe->holders++;
    prober->keeps_listeners = true;
    LIST_INSERT_HEAD(&prober->attempts, attempt, all);
    list_addresses(attempt, probe->from, probe->to);
    if (attempt->target_count == 0) {
        complete(attempt);
        return;
    }
    attempt->listener = listener_on(prober, probe->to, terms->ports);
    TAILQ_INSERT_TAIL(&attempt->listener->attempts, attempt, siblings);
    if (!call_is_open(&attempt->listener->call))
        dial(attempt);
}

static int count_results(const struct probe *probe, enum dial_result result)
{
    int count = 0;

    for (int i = 0; i < probe->count; i++)
        count += probe->addresses[i].result == result;
    return count;
}

static bool meets(const struct probe *probe, const struct probe_terms *terms)
{
    int open = count_results(probe, DIAL_OPEN);

    if (!probe->is_answered || probe->answered_at < terms->successes_since ||
        probe->versions != probe->from->network_version + probe->to->network_version)
        return false;
    if (open + count_results(probe, DIAL_OWN) == probe->count || (terms->is_hasty && open))
        return true;
    return probe->answered_at >= terms->failures_since &&
           (terms->is_hasty || probe->waited_ms >= terms->wait_ms);
}

struct probe *prober_ask(struct prober *prober, struct host *from, struct host *to,
                         const struct probe_terms *terms)
{
    struct key key = key_of(from, to, terms->ports);
    struct probe *probe = table_get(&prober->probes, key.text);

    if (probe == NULL) {
        if (prober->probes.count >= (size_t)from->registry->count * REMEMBERED_PER_HOST)
            prober_forget(prober);
        probe = xmemdup(&(struct probe){from, to, .holders = 1}, sizeof *probe);
        table_put(&prober->probes, key.text, probe);
    }
    if (probe->attempt && probe->attempt->terms.is_hasty && !terms->is_hasty)
        end_attempt(probe->attempt);
    if (probe->attempt == NULL && !meets(probe, terms) && host_has_spoken(from) &&
        host_has_spoken(to))
        begin_attempt(prober, probe, terms);
    return probe;
}

void prober_init(struct prober *prober)
{
    *prober = (struct prober){0};
    TAILQ_INIT(&prober->open);
}

void prober_rest(struct prober *prober)
{
    prober->keeps_listeners = false;
    EACH (listener, &prober->open)
        if (TAILQ_EMPTY(&listener->attempts))
            close_listener(listener);
}

void prober_forget(struct prober *prober)
{
    table_clear(&prober->probes, release);
}

void prober_clear(struct prober *prober)
{
    for (struct probe_attempt *attempt = LIST_FIRST(&prober->attempts), *next; attempt;
         attempt = next) {
        next = LIST_NEXT(attempt, all);
        end_attempt(attempt);
    }
    prober_rest(prober);
    prober_forget(prober);
}

void probe_list_add(struct probe_list *list, struct probe *probe)
{
    struct key key = key_of(probe->from, probe->to, (struct port_range){0});
    const int *place = table_get(&list->places, key.text);

    probe->holders++;
    if (place) {
        release(list->items[*place]);
        list->items[*place] = probe;
        return;
    }
    table_put(&list->places, key.text, xmemdup(&list->count, sizeof list->count));
    *APPEND(list->items, list->count) = probe;
}

const struct probe *probe_list_find(const struct probe_list *list, const struct host *from,
                                    const struct host *to)
{
    const int *place = table_get(&list->places, key_of(from, to, (struct port_range){0}).text);

    return place ? list->items[*place] : NULL;
}

void probe_list_clear(struct probe_list *list)
{
    for (int i = 0; i < list->count; i++)
        release(list->items[i]);
    free(list->items);
    table_clear(&list->places, free);
    *list = (struct probe_list){0};
}

enum dial_result probe_result(const struct probe *probe, const char *address)
{
    for (int i = 0; probe && i < probe->count; i++)
        if (strcmp(probe->addresses[i].address.text, address) == 0)
            return probe->addresses[i].result;
    return DIAL_UNTRIED;
}

bool probe_is_blocked(const struct probe *probe)
{
    return probe->is_answered && count_results(probe, DIAL_OPEN) == 0;
}
