#include "hnp/network/reachability.h"

#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"
#include "util/network/variables.h"

enum {
    PEERS_EACH = 8,
    UNUSED_PORT = 49151, /* reserved */
    WAIT_MS = 3500,      /* for three SYNs */
    SHORT_WAIT_MS = 300,
};

static const double SECONDS_TO_ANSWER = 1.5;

void reachability_add_host(struct reachability *probe, struct host *host, bool is_new)
{
    *APPEND(probe->hosts, probe->host_count) =
        (struct probed_host){.host = host, .is_new = is_new, .probe = probe};
}

static int compare_index(const void *host, const void *member)
{
    return ((const struct host *)host)->index - ((const struct probed_host *)member)->host->index;
}

static struct probed_host *find(const struct reachability *probe, const struct host *host)
{
    return probe->host_count ? bsearch(host, probe->hosts, (size_t)probe->host_count,
                                       sizeof *probe->hosts, compare_index)
                             : NULL;
}

static void on_reply(void *owner, const struct message *reply)
{
    struct probed_host *from = owner;
    const struct ints *results = &reply->dialled.results;

    from->probe->open_calls--;
    if (reply->type == MSG_LISTENERS) {
        message_copy(reply, &from->listeners);
        return;
    }
    for (int i = 0, next = 0; i < from->dial_count && next < results->count; i++)
        if (!from->dials[i].is_own)
            from->dials[i].result = results->items[next++];
}

static void ask(struct probed_host *member, struct keeper_set *keepers,
                const struct message *request, double seconds)
{
    struct keeper_ref *keeper = keepers_find_active(keepers, member->host);

    if (keeper == NULL)
        return;
    member->probe->open_calls++;
    call(&member->call, &keeper->peer, request, keepers->client->context->now + seconds, on_reply,
         member);
}

/* The settings that decide which addresses and ports a probe dials. */
struct dial_rules {
    struct interface_filter filter;
    struct strv wanted; /* the interfaces that the user has named, if any */
    int unused_port;
    bool is_users_choice; /* the user's variables choose interfaces in a way not parsed here */
};

static void make_rules(struct dial_rules *rules, const struct reachability *probe,
                       const struct run_spec *spec)
{
    CLEANUP_FREE struct host **hosts = xcalloc((size_t)probe->host_count, sizeof(struct host *));
    CLEANUP(strv_clear) struct strv env = {0};

    for (int i = 0; i < probe->host_count; i++)
        hosts[i] = probe->hosts[i].host;
    interface_filter_init(&rules->filter, hosts, probe->host_count);
    strv_add_all(&env, &spec->inherited);
    env_overlay(&env, spec->program_count ? &spec->programs[0].env : &spec->run_env);
    if (env_get(&env, OPEN_MPI_INCLUDE))
        strv_split(&rules->wanted, env_get(&env, OPEN_MPI_INCLUDE), ",");
    else
        strv_add_all(&rules->wanted, &spec->interfaces);
    rules->is_users_choice = rules->wanted.count == 0 && network_variables_any(&env);
    rules->unused_port = network_variables_port(&env) ? network_variables_port(&env) : UNUSED_PORT;
}

static void add_dial(struct probed_host *from, const struct host *to, const struct subnet *address,
                     int port, bool is_ranks_port)
{
    const struct host_network *own = &from->host->network;
    struct probed_address dial = {
        to, subnet_address(address), port, is_ranks_port, false, false, DIAL_UNTRIED};

    for (int i = from->dial_count - 1; i >= 0 && from->dials[i].to == to; i--)
        if (strcmp(from->dials[i].address.text, dial.address.text) == 0)
            return;
    for (int i = 0; i < own->interface_count; i++) {
        struct subnet subnet = interface_subnet(&own->interfaces[i]);

        dial.is_neighbour |= subnet_contains(&subnet, address);
        dial.is_own |= strcmp(subnet_address(&subnet).text, dial.address.text) == 0;
    }
    *APPEND(from->dials, from->dial_count) = dial;
}

static bool is_wanted(const struct dial_rules *rules, const struct interface *interface)
{
    for (int i = 0; i < rules->wanted.count; i++)
        if (interface_matches(interface, rules->wanted.items[i]))
            return true;
    return rules->wanted.count == 0 && !interface_filter_objection(&rules->filter, interface);
}

/* Adds a dial for each address that the ranks of `to` would publish: the wanted ones, or else
 * all. */
static void add_dials_to_host(struct probed_host *from, const struct host *to,
                              const struct dial_rules *rules, int ranks_port)
{
    bool has_wanted = false;

    for (int i = 0; i < to->network.interface_count; i++)
        has_wanted |= interface_is_candidate(to, i) && is_wanted(rules, &to->network.interfaces[i]);
    for (int i = 0; i < to->network.interface_count; i++) {
        struct subnet address = interface_subnet(&to->network.interfaces[i]);

        if (interface_is_candidate(to, i) &&
            (!has_wanted || is_wanted(rules, &to->network.interfaces[i])))
            add_dial(from, to, &address, ranks_port ? ranks_port : rules->unused_port,
                     ranks_port != 0);
    }
}

static void add_dials(struct probed_host *from, const struct probed_host *to,
                      const struct dial_rules *rules)
{
    const struct listeners_reply *listeners = &to->listeners.listeners;
    struct subnet address;
    int first = from->dial_count;

    if (!(from->is_new || to->is_new) || hosts_share_interfaces(from->host, to->host))
        return;
    if (listeners->endpoint_count == 0)
        add_dials_to_host(from, to->host, rules, 0);
    for (int i = 0; i < listeners->endpoint_count; i++) {
        const struct endpoint *listener = &listeners->endpoints[i];

        if (strcmp(listener->address, "0.0.0.0") == 0)
            add_dials_to_host(from, to->host, rules, listener->port);
        else if (subnet_parse(listener->address, &address))
            add_dial(from, to->host, &address, listener->port, true);
    }
    for (int i = first; (rules->is_users_choice || listeners->is_users_choice) &&
                        !rules->wanted.count && i < from->dial_count;
         i++)
        from->dials[i].is_neighbour = false;
}

static void send_dials(struct probed_host *from, struct keeper_set *keepers)
{
    bool is_hurried = from->probe->kind == PROBE_FAILED_JOB;
    int wait_ms = is_hurried ? SHORT_WAIT_MS : WAIT_MS;
    struct message message = {.type = MSG_DIAL, .dial.wait_ms = wait_ms};

    for (const struct probed_address *dial = from->dials; dial < from->dials + from->dial_count;
         dial++)
        if (!dial->is_own)
            *APPEND(message.dial.targets, message.dial.target_count) =
                (struct endpoint){dial->address.text, dial->port};
    if (message.dial.target_count)
        ask(from, keepers, &message,
            wait_ms / 1e3 + (is_hurried ? wait_ms / 1e3 : SECONDS_TO_ANSWER));
    free(message.dial.targets);
}

static void start_dialling(struct reachability *probe, struct keeper_set *keepers)
{
    struct dial_rules rules = {0};

    make_rules(&rules, probe, keepers->spec);
    for (int i = 0; i < probe->host_count; i++) {
        for (int step = 1; step <= PEERS_EACH && step < probe->host_count; step++)
            add_dials(&probe->hosts[i], &probe->hosts[(i + step) % probe->host_count], &rules);
        send_dials(&probe->hosts[i], keepers);
    }
    interface_filter_clear(&rules.filter);
    strv_clear(&rules.wanted);
    probe->stage = PROBE_DIALLING;
}

void reachability_begin(struct reachability *probe, struct keeper_set *keepers,
                        enum probe_kind kind)
{
    probe->kind = kind;
    probe->stage = probe->host_count > 1 ? PROBE_ASKING : PROBE_OVER;
    for (int i = 0;
         kind == PROBE_RUNNING_JOB && probe->stage == PROBE_ASKING && i < probe->host_count; i++)
        ask(&probe->hosts[i], keepers, &(struct message){.type = MSG_LISTENERS}, SECONDS_TO_ANSWER);
}

bool reachability_advance(struct reachability *probe, struct keeper_set *keepers)
{
    if (probe->stage == PROBE_ASKING && probe->open_calls == 0)
        start_dialling(probe, keepers);
    if (probe->stage == PROBE_DIALLING && probe->open_calls == 0)
        probe->stage = PROBE_OVER;
    return probe->stage != PROBE_OVER;
}

void reachability_note_lost_rank(struct reachability *probe, const struct host *host)
{
    struct probed_host *member = find(probe, host);

    if (member)
        member->lost_a_rank = true;
}

void reachability_clear(struct reachability *probe)
{
    for (int i = 0; i < probe->host_count; i++) {
        call_cancel(&probe->hosts[i].call);
        message_release(&probe->hosts[i].listeners);
        free(probe->hosts[i].dials);
    }
    free(probe->hosts);
    *probe = (struct reachability){0};
}

int reachability_pairs(const struct reachability *probe)
{
    int count = 0;

    for (const struct probed_host *from = probe->hosts; from < probe->hosts + probe->host_count;
         from++)
        for (int i = 0; i < from->dial_count; i++)
            count += from->dials[i].result != DIAL_UNTRIED &&
                     (i == 0 || from->dials[i].to != from->dials[i - 1].to);
    return count;
}

static const char *failure_of(const struct reachability *probe, const struct probed_address *dial)
{
    if (dial->is_own)
        return "both have that address";
    if (probe->kind == PROBE_RUNNING_JOB &&
        dial->to->in_use == 0) /* it may be switched off by now */
        return NULL;
    switch (dial->result) {
    case DIAL_CLOSED:
        return dial->is_ranks_port && !find(probe, dial->to)->lost_a_rank ? "refused" : NULL;
    case DIAL_REJECTED:
        return "refused";
    case DIAL_NO_ROUTE:
        return "no route, or prohibited";
    case DIAL_SILENT:
        return probe->kind == PROBE_FAILED_JOB ? NULL : "no answer";
    default:
        return NULL;
    }
}

/* A failed address outside the dialler's subnets is harmless if another address of that host
 * works. */
const char *reachability_obstacle(const struct reachability *probe, const struct probed_host *from,
                                  int index)
{
    const struct probed_address *dial = &from->dials[index];

    for (int i = 0; !dial->is_neighbour && i < from->dial_count; i++)
        if (from->dials[i].to == dial->to && !failure_of(probe, &from->dials[i]))
            return NULL;
    return failure_of(probe, dial);
}
