#include "hnp/network/trial.h"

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

void trial_add_host(struct trial *trial, struct host *host, bool is_new)
{
    if (host->network.stack)
        *APPEND(trial->hosts, trial->host_count) =
            (struct trial_host){.host = host, .is_new = is_new};
}

static int compare_index(const void *host, const void *member)
{
    return ((const struct host *)host)->index - ((const struct trial_host *)member)->host->index;
}

static struct trial_host *find(const struct trial *trial, const struct host *host)
{
    return trial->host_count ? bsearch(host, trial->hosts, (size_t)trial->host_count,
                                       sizeof *trial->hosts, compare_index)
                             : NULL;
}

static void ask(struct trial_host *member, struct keeper_set *keepers, struct message *message)
{
    struct keeper_ref *keeper = keepers_find_active(keepers, member->host);

    if (keeper == NULL)
        return;
    member->awaited = message->id = context_next_id(member->host->context);
    keeper_ref_send(keeper, message);
}

/* What the dials of a trial are made from. */
struct dial_rules {
    struct survey survey;
    struct strv wanted; /* the interfaces that the user has named, if any */
    int unused_port;
    bool is_users; /* the choice, in a way that may not be known here */
};

static void make_rules(struct dial_rules *rules, const struct trial *trial,
                       const struct run_spec *spec)
{
    struct host **hosts = xcalloc((size_t)trial->host_count, sizeof(struct host *));
    struct strv env = {0};

    for (int i = 0; i < trial->host_count; i++)
        hosts[i] = trial->hosts[i].host;
    survey_init(&rules->survey, hosts, trial->host_count);
    strv_add_all(&env, &spec->inherited);
    env_overlay(&env, spec->program_count ? &spec->programs[0].env : &spec->run_env);
    if (env_get(&env, OPEN_MPI_INCLUDE))
        strv_split(&rules->wanted, env_get(&env, OPEN_MPI_INCLUDE), ",");
    else
        strv_add_all(&rules->wanted, &spec->interfaces);
    rules->is_users = rules->wanted.count == 0 && network_variables_any(&env);
    rules->unused_port = network_variables_port(&env) ? network_variables_port(&env) : UNUSED_PORT;
    strv_clear(&env);
    free(hosts);
}

static void add_dial(struct trial_host *from, const struct host *to, const struct subnet *address,
                     int port, bool is_ranks_port)
{
    const struct host_network *own = &from->host->network;
    struct trial_dial dial = {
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
    return rules->wanted.count == 0 && !survey_objection(&rules->survey, interface);
}

/* To each address that the ranks of `to` would publish: with no sound one, they publish all. */
static void add_dials_to_host(struct trial_host *from, const struct host *to,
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

static void add_dials(struct trial_host *from, const struct trial_host *to,
                      const struct dial_rules *rules)
{
    const struct reply_message *listeners = &to->listeners.reply;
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
    for (int i = first;
         (rules->is_users || listeners->number) && !rules->wanted.count && i < from->dial_count;
         i++)
        from->dials[i].is_neighbour = false;
}

static void send_dials(struct trial_host *from, struct keeper_set *keepers, int wait_ms)
{
    struct message message = {.type = MSG_DIAL, .dial.wait_ms = wait_ms};

    for (const struct trial_dial *dial = from->dials; dial < from->dials + from->dial_count; dial++)
        if (!dial->is_own)
            *APPEND(message.dial.targets, message.dial.target_count) =
                (struct endpoint){dial->address.text, dial->port};
    from->awaited = 0;
    if (message.dial.target_count)
        ask(from, keepers, &message);
    free(message.dial.targets);
}

static void start_dialling(struct trial *trial, struct keeper_set *keepers)
{
    int wait_ms = trial->kind == TRIAL_FAILED ? SHORT_WAIT_MS : WAIT_MS;
    struct dial_rules rules = {0};

    make_rules(&rules, trial, keepers->spec);
    for (int i = 0; i < trial->host_count; i++) {
        for (int step = 1; step <= PEERS_EACH && step < trial->host_count; step++)
            add_dials(&trial->hosts[i], &trial->hosts[(i + step) % trial->host_count], &rules);
        send_dials(&trial->hosts[i], keepers, wait_ms);
    }
    survey_clear(&rules.survey);
    strv_clear(&rules.wanted);
    trial->stage = TRIAL_DIALLING;
    trial->answered = 0;
    trial->deadline = keepers->client->context->now + wait_ms / 1e3 +
                      (trial->kind == TRIAL_FAILED ? wait_ms / 1e3 : SECONDS_TO_ANSWER);
}

void trial_begin(struct trial *trial, struct keeper_set *keepers, enum trial_kind kind)
{
    trial->kind = kind;
    trial->stage = trial->host_count > 1 ? TRIAL_ASKING : TRIAL_OVER;
    trial->deadline = keepers->client->context->now + SECONDS_TO_ANSWER;
    for (int i = 0; kind == TRIAL_RUNNING && trial->stage == TRIAL_ASKING && i < trial->host_count;
         i++)
        ask(&trial->hosts[i], keepers, &(struct message){.type = MSG_LISTENERS});
}

static bool is_waiting(struct trial *trial, struct keeper_set *keepers)
{
    for (; trial->answered < trial->host_count; trial->answered++) {
        const struct trial_host *member = &trial->hosts[trial->answered];

        if (member->awaited && keepers_find(keepers, member->host))
            return !context_is_due(keepers->client->context, trial->deadline);
    }
    return false;
}

bool trial_advance(struct trial *trial, struct keeper_set *keepers)
{
    if (trial->stage == TRIAL_ASKING && !is_waiting(trial, keepers))
        start_dialling(trial, keepers);
    if (trial->stage == TRIAL_DIALLING && !is_waiting(trial, keepers))
        trial->stage = TRIAL_OVER;
    return trial->stage != TRIAL_OVER;
}

static void take_results(struct trial_host *from, const struct ints *results)
{
    for (int i = 0, next = 0; i < from->dial_count && next < results->count; i++)
        if (!from->dials[i].is_own)
            from->dials[i].result = results->items[next++] % DIAL_RESULT_COUNT;
}

bool trial_take_reply(struct trial *trial, const struct host *host, const struct message *reply)
{
    struct trial_host *member = find(trial, host);

    if (member == NULL || member->awaited == 0 || member->awaited != reply->id)
        return false;
    member->awaited = 0;
    if (trial->stage == TRIAL_ASKING)
        message_copy(reply, &member->listeners);
    else
        take_results(member, &reply->reply.counts);
    return true;
}

void trial_note_lost_rank(struct trial *trial, const struct host *host)
{
    struct trial_host *member = find(trial, host);

    if (member)
        member->lost_a_rank = true;
}

void trial_clear(struct trial *trial)
{
    for (int i = 0; i < trial->host_count; i++) {
        message_release(&trial->hosts[i].listeners);
        free(trial->hosts[i].dials);
    }
    free(trial->hosts);
    *trial = (struct trial){0};
}

int trial_pairs(const struct trial *trial)
{
    int count = 0;

    for (const struct trial_host *from = trial->hosts; from < trial->hosts + trial->host_count;
         from++)
        for (int i = 0; i < from->dial_count; i++)
            count += from->dials[i].result != DIAL_UNTRIED &&
                     (i == 0 || from->dials[i].to != from->dials[i - 1].to);
    return count;
}

static const char *failure_of(const struct trial *trial, const struct trial_dial *dial)
{
    if (dial->is_own)
        return "both have that address";
    if (trial->kind == TRIAL_RUNNING && dial->to->in_use == 0) /* it may be switched off by now */
        return NULL;
    switch (dial->result) {
    case DIAL_CLOSED:
        return dial->is_ranks_port && !find(trial, dial->to)->lost_a_rank ? "refused" : NULL;
    case DIAL_REJECTED:
        return "refused";
    case DIAL_NO_ROUTE:
        return "no route, or prohibited";
    case DIAL_SILENT:
        return trial->kind == TRIAL_FAILED ? NULL : "no answer";
    default:
        return NULL;
    }
}

/* A library expects nothing of a network that its own host is not on, if another one works. */
const char *trial_obstacle(const struct trial *trial, const struct trial_host *from, int index)
{
    const struct trial_dial *dial = &from->dials[index];

    for (int i = 0; !dial->is_neighbour && i < from->dial_count; i++)
        if (from->dials[i].to == dial->to && !failure_of(trial, &from->dials[i]))
            return NULL;
    return failure_of(trial, dial);
}
