#include "hnp/hosts/host.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "util/alloc.h"
#include "util/limits.h"

enum {
    SSH_PORT = 22,
    FIRST_RETRY_SECONDS = 1,
    LONGEST_RETRY_SECONDS = 8,
    BACKLOG_SECONDS = 2,
    SECONDS_BETWEEN_SEEKS = 1
};

static void replace(char **text, const char *with)
{
    char *copy = xstrdup(with);

    free(*text);
    *text = copy;
}

void host_send_frame(struct host *host, const struct frame *frame)
{
    if (host->link)
        host->context->io.send(host->link, frame);
}

static void send_to_daemon(void *host, struct frame *frame)
{
    host_send_frame(host, frame);
}

struct host *host_create(struct context *context, struct registry *registry, struct host_news *news,
                         int index, const char *name)
{
    struct host *host = xmalloc(sizeof *host);

    *host = (struct host){context,
                          registry,
                          news,
                          .index = index,
                          .name = xstrdup(name),
                          .daemon = {send_to_daemon, host, .table = &context->calls}};
    return host;
}

void host_note_change(struct host *host)
{
    if (!host->has_changed)
        TAILQ_INSERT_TAIL(&host->news->changed, host, siblings);
    host->has_changed = true;
}

void host_forget_change(struct host *host)
{
    if (host->has_changed)
        TAILQ_REMOVE(&host->news->changed, host, siblings);
    host->has_changed = false;
}

/* Keeps `count` as the number of hosts whose flag is set. */
static void set_counted(bool *flag, bool value, int *count)
{
    *count += value - *flag;
    *flag = value;
}

void host_free(struct host *host)
{
    host_close(host);
    host_forget_change(host);
    strv_clear(&host->aliases);
    free(host->name);
    free(host->user);
    free(host->problem);
    free(host->account);
    free(host->machine);
    free(host->architecture);
    free(host->glibc);
    free(host->link_socket);
    free(host->gpu_load);
    devices_clear(&host->devices);
    free(host->topology_hash);
    free(host->load);
    free(host->taken_cpus.items);
    free(host->taken_gpus.items);
    free(host->abandoned.items);
    message_release(&host->network_message);
    free(host);
}

/* Few hosts have 1000 slots, and an alternative ssh port usually ends in 22. */
static bool looks_like_port(int slots)
{
    return slots <= UINT16_MAX && (slots >= 1000 || (slots > 100 && slots % 100 == SSH_PORT));
}

bool host_keeps_login(const struct host *host)
{
    return host->link || host->claims || host->member;
}

void host_set_login(struct host *host, const struct named_host *named)
{
    if (host_keeps_login(host))
        return;
    if (named->user != host->user) /* a retired host's own is borrowed when it returns */
        replace(&host->user, named->user);
    host->port = named->port;
    host->likely_port =
        !named->port && looks_like_port(named->slots.stated) ? named->slots.stated : 0;
}

int host_check_login(const struct host *host, const struct named_host *named, struct error *err)
{
    const char *user = host->user ? host->user : host->account;

    if (named->user && user && strcmp(named->user, user) != 0)
        return fail(err, "%s is already logged in to as %s, not %s; leave the user out",
                    named->name, user, named->user);
    if (named->port && named->port != (host->port ? host->port : SSH_PORT))
        return fail(err, "%s is already reached without port %d; leave the port out", named->name,
                    named->port);
    return 0;
}

bool host_is_local(const struct host *host)
{
    return host->link && strcmp(host->context->io.kind(host->link), "local") == 0;
}

bool host_is_here(const struct host *host)
{
    return host->context->io.is_here(
        &(struct link_target){host->name, host->user, host->port, false});
}

bool host_is_on_head(const struct host *host)
{
    const char *own = host->context->settings.machine;

    return host_is_here(host) || (own && host->machine && starts_with(host->machine, own));
}

void host_add_alias(struct host *host, const char *name)
{
    strv_add(&host->aliases, name);
}

void host_set_alias_of(struct host *host, struct host *known)
{
    host->alias_of = known;
    replace(&host->machine, known->machine);
    known->claims += host->claims;
    known->invitations += host->invitations;
    known->seekers += host->seekers;
    host->claims = host->invitations = host->seekers = 0;
    if (host->topology && known->topology == NULL) /* `known` has only just sent MSG_HELLO */
        host_set_topology(known, host->topology);
    if (host->member && !known->member)
        host_join(known, &host->slots);
    host->member = false;
}

void host_drop_aliases(struct host *host)
{
    strv_clear(&host->aliases);
}

void host_end_alias(struct host *host)
{
    host->alias_of = NULL;
}

void host_set_twins(struct host *host, struct host *other)
{
    host->is_twin = other->is_twin = true;
}

void host_open(struct host *host, const struct link_handler *handler, bool may_ask)
{
    const struct hnp_io *io = &host->context->io;

    host->state = HOST_CONNECTING;
    host->login = ++host->news->logins;
    host->opened_at = host->context->now;
    host->was_asked = false;
    host_note_change(host);
    host->link =
        io->open(io->owner, &(struct link_target){host->name, host->user, host->port, may_ask},
                 handler, host);
}

static void drop_question(struct host *host)
{
    host->news->questions -= host->question.id != 0;
    message_release(&host->question);
    host->question.id = 0;
}

void host_take_question(struct host *host, const struct ask_message *question)
{
    struct message message = {
        .type = MSG_ASK, .id = context_next_id(host->context), .ask = *question};

    drop_question(host);
    message.ask.host = host->name;
    message_copy(&message, &host->question);
    host->news->questions++;
    context_wake(host->context);
}

void host_answer(struct host *host, const char *text)
{
    host->was_asked = true;
    drop_question(host);
    host->context->io.answer(host->link, text);
}

void host_take_hello(struct host *host, const struct hello_message *hello)
{
    drop_question(host);
    replace(&host->account, hello->account);
    replace(&host->machine, hello->machine);
    replace(&host->architecture, hello->architecture);
    replace(&host->glibc, hello->glibc);
    replace(&host->topology_hash, hello->topology_hash);
    replace(&host->link_socket, hello->link_socket);
    host->daemon_pid = hello->pid;
    host->has_cpu_lock = hello->has_cpu_lock;

    host_set_network(host, &hello->network);
    host_set_taken(host, hello->taken);
    host->login_seconds = host->context->now - host->opened_at;
    host->state = HOST_GREETED;
    set_counted(&host->owes_devices, true, &host->news->without_devices);
    host->news->has_unasked = true;
    host_note_change(host);
    host_pause(host, false);
}

static void read_set(struct ints *set, const char *list)
{
    struct error ignored; /* a malformed list, such as "", names nothing */

    set->count = 0;
    ranges_parse(list ? list : "", LIMIT_CPUS, set, &ignored);
    ints_make_set(set);
}

void host_set_taken(struct host *host, struct taken_lists taken)
{
    read_set(&host->taken_cpus, taken.cpus);
    read_set(&host->taken_gpus, taken.gpus);
}

void host_set_network(struct host *host, const struct host_network *network)
{
    message_release(&host->network_message);
    message_copy(&(struct message){.type = MSG_HEARTBEAT, .heartbeat.network = *network},
                 &host->network_message);
    host->network = host->network_message.heartbeat.network;
    host->network_version++;
}

void host_release_cpu_lock(struct host *host)
{
    if (call_is_open(&host->devices_call)) /* a job with GPUs is mapped only after the reply */
        return;
    if (host->has_cpu_lock && host->keepers == 0)
        peer_send(&host->daemon, &(struct message){.type = MSG_HEARTBEAT});
    host->has_cpu_lock = false;
}

void host_set_topology(struct host *host, const struct topology *topology)
{
    host->topology = topology;
    free(host->load);
    host->load = xcalloc((size_t)topology->thread_count, sizeof *host->load);
}

static void on_devices(void *owner, const struct message *reply)
{
    struct host *host = owner;

    if (reply->status == REPLY_LOST)
        return;
    devices_clear(&host->devices);
    devices_copy(&host->devices, &reply->devices);
    set_counted(&host->owes_devices, false, &host->news->without_devices);
    host_note_change(host);
    context_ledger_changed(host->context);
}

void host_ask_for_devices(struct host *host)
{
    if (host->owes_devices && !call_is_open(&host->devices_call))
        call(&host->devices_call, &host->daemon, &(struct message){.type = MSG_DEVICES},
             NO_DEADLINE, on_devices, host);
}

void host_set_up(struct host *host, const struct topology *topology)
{
    host_set_topology(host, topology);
    host->state = HOST_UP;
    replace(&host->problem, NULL);
    host->news->pool_changes++;
    context_ledger_changed(host->context);
}

void host_close(struct host *host)
{
    if (host->link)
        host->context->io.close(host->link);
    drop_question(host);
    silence_clear(&host->silence);
    silence_clear(&host->early_probe);
    host->ended_login = host->login;
    host->abandoned.count = 0;
    host->link = NULL;
    host->state = HOST_DOWN;
    host->news->losses++;
    call_fail_all(&host->daemon);
    set_counted(&host->is_reconnecting, false, &host->news->reconnecting);
    set_counted(&host->owes_devices, false, &host->news->without_devices);
    host_note_change(host);
    context_ledger_changed(host->context);
}

void host_set_reconnecting(struct host *host, bool is_reconnecting)
{
    double now = host->context->now;
    bool was_silent = now > host->heard_at + host->context->settings.link_timeout;

    if (is_reconnecting && !host->is_reconnecting)
        host->missing_since = was_silent && host->heard_at ? host->heard_at : now;
    set_counted(&host->is_reconnecting, is_reconnecting, &host->news->reconnecting);
    host->news->pool_changes += !is_reconnecting;
    host->reconnected_at = now;
    host_ping(host);
}

void host_set_problem(struct host *host, const char *why)
{
    struct error advised;

    if (host->likely_port && host->machine == NULL) {
        error_set(&advised, "%s (%d is its number of slots; for an ssh port write '%s port=%d')",
                  why, host->likely_port, host->name, host->likely_port);
        why = advised.text;
    }
    if (!host_is_missing(host))
        host->missing_since = host->context->now;
    if (host->problem == NULL)
        context_log(host->context, "%s is down: %s", host->name, why);
    replace(&host->problem, why);
    host->retry_delay = host->state == HOST_UP || host->retry_delay == 0
                            ? FIRST_RETRY_SECONDS
                            : MIN(host->retry_delay * 2, LONGEST_RETRY_SECONDS);
    host->retry_at = host->context->now + host->retry_delay;
}

bool host_has_spoken(const struct host *host)
{
    return host->link && host->state >= HOST_GREETED;
}

bool host_is_wanted(const struct host *host)
{
    return host->invitations || (!host->leaving && (host->member || host->claims));
}

bool host_is_missing(const struct host *host)
{
    return host->is_reconnecting || host->problem != NULL;
}

/* A link that fell silent begins to reconnect only at the timeout, and gets time for one login. */
bool host_is_overdue(const struct host *host, double listening_since)
{
    double timeout = host->context->settings.link_timeout;

    return host->is_reconnecting && timeout > 0 &&
           context_is_due(host->context,
                          MAX(MAX(host->missing_since, listening_since) + timeout,
                              host->reconnected_at + silence_login_seconds(host->login_seconds)));
}

bool host_has_reported_since(const struct host *host, double time)
{
    struct context *context = host->context;

    if (host->is_reconnecting || !context_is_due(context, host->reconnected_at + BACKLOG_SECONDS))
        return false;
    return !host->link || context->settings.link_timeout == 0 ||
           context->io.last_heard(host->link) > time;
}

static struct silent_link describe_link(const struct host *host, double listening_since)
{
    return (struct silent_link){
        .heard = MAX(host->context->io.last_heard(host->link), listening_since),
        .target = {host->name, host->user, host->port, false},
        .login_seconds = host->login_seconds,
        .is_local = host_is_local(host),
        .needs_typing = host->was_asked,
        .link = host->link,
    };
}

int host_check_silence(struct host *host, double listening_since, struct error *err)
{
    struct silent_link link = describe_link(host, listening_since);

    host->heard_at = link.heard;
    return silence_check(&host->silence, host->context, &link, err);
}

static int milliseconds(double seconds)
{
    return (int)MIN(seconds * 1000, 2e9);
}

/* A paused daemon still sends heartbeats, so that TCP tells it if the head is gone. */
static struct message configuration(const struct host *host)
{
    double timeout = host->context->settings.link_timeout;
    /* A local daemon sees the HNP die, so silence can only mean a debugger or SIGSTOP. */
    bool patient = host->is_paused || timeout == 0 || host_is_local(host);

    return (struct message){
        .type = MSG_CONFIGURE,
        .configure = {patient ? 0 : milliseconds(silence_longest(timeout)),
                      milliseconds(silence_between_beats(timeout))},
    };
}

static void on_pong(void *owner, const struct message *reply)
{
    struct host *host = owner;

    host->news->pool_changes +=
        reply->status == REPLY_OK && host->context->now >= host->pinged_at + PING_SECONDS;
    host->pinged_at = 0;
    silence_clear(&host->early_probe);
    context_ledger_changed(host->context);
}

/* The ping is a MSG_CONFIGURE: the daemon replies to it, and repeating it changes nothing. */
void host_ping(struct host *host)
{
    if (host->pinged_at || !host_has_spoken(host))
        return;
    struct message ping = configuration(host);

    host->pinged_at = host->context->now;
    call(&host->ping_call, &host->daemon, &ping, NO_DEADLINE, on_pong, host);
}

/* The answer may be queued behind output, so anything that arrives counts. */
bool host_is_silent(const struct host *host)
{
    if (host->pinged_at == 0)
        return false;
    double heard = host->is_reconnecting ? 0 : host->context->io.last_heard(host->link);

    return context_is_due(host->context, MAX(host->pinged_at, heard) + PING_SECONDS);
}

bool host_has_answered(const struct host *host, double since)
{
    return host_is_local(host) || (!host->is_reconnecting && !host_is_silent(host) &&
                                   host->context->io.last_heard(host->link) >= since);
}

bool host_seek(struct host *host)
{
    struct context *context = host->context;
    struct silent_link link = describe_link(host, 0);

    if (link.needs_typing || !context_is_due(context, host->sought_at + SECONDS_BETWEEN_SEEKS))
        return false;
    host->sought_at = context->now;
    if (context->settings.reconnect > 0 && context->io.reconnect(host->link, "it does not answer"))
        return false;
    return silence_probe(&host->early_probe, context, &link);
}

static void on_paused(void *owner, const struct message *reply)
{
    struct host *host = owner;

    (void)reply;
    set_counted(&host->pausing, false, &host->news->pausing);
}

void host_pause(struct host *host, bool paused)
{
    host->is_paused = paused;
    struct message message = configuration(host);

    set_counted(&host->pausing, paused, &host->news->pausing);
    if (paused)
        call(&host->pause_call, &host->daemon, &message, NO_DEADLINE, on_paused, host);
    else
        peer_send(&host->daemon, &message);
}

void host_count_claim(struct host *host, int change)
{
    host->claims += change;
    if (host->claims == 0)
        host_note_change(host);
}

void host_count_invitation(struct host *host, int change)
{
    host->invitations += change;
    if (change < 0)
        host_note_change(host);
}

void host_count_seeker(struct host *host, int change)
{
    host->seekers += change;
    host_note_change(host);
}

void host_count_keeper(struct host *host, int change)
{
    host->keepers += change;
    if (host->keepers == 0)
        host_note_change(host);
}

void host_count_rank(struct host *host, const struct map_rank *rank, int change)
{
    host->in_use += change;
    if (!host_is_wanted(host))
        host_note_change(host);
    map_charge(rank, host->load, change);
    if (rank->gpus.count && host->gpu_load == NULL)
        host->gpu_load = xcalloc(LIMIT_GPUS, sizeof(int));
    for (int i = 0; i < rank->gpus.count; i++)
        host->gpu_load[rank->gpus.items[i]] += change;
}

void host_set_abandoned(struct host *host, int run, bool is_abandoned)
{
    struct ints *runs = &host->abandoned;

    for (int i = runs->count - 1; i >= 0; i--)
        if (runs->items[i] == run)
            runs->items[i] = runs->items[--runs->count];
    if (is_abandoned)
        *APPEND(runs->items, runs->count) = run;
    ints_make_set(runs);
    context_ledger_changed(host->context);
}

void host_set_mapped(struct host *host)
{
    host->was_mapped = true;
}

void host_allow_alias(struct host *host)
{
    host->may_be_alias = true;
}

void host_stop_leaving(struct host *host)
{
    host->leaving = false;
}

void host_join(struct host *host, const struct host_slots *slots)
{
    host->member = true;
    host->leaving = false;
    host->slots = *slots;
    host->slots.elastic = false;
    host->news->pool_changes++;
    context_log(host->context, "%s has joined with %d slots", host->name,
                host_slots_count(&host->slots, host->topology));
    context_ledger_changed(host->context);
}

void host_leave(struct host *host)
{
    host->member = false;
    host->leaving = true;
    host->news->pool_changes++;
    host_note_change(host);
    context_ledger_changed(host->context);
}
