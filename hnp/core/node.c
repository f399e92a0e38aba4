#include "hnp/core/node.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "hnp/core/dispatch.h"
#include "hnp/core/roster.h"
#include "hnp/core/run.h"
#include "util/alloc.h"

enum {
    BEATS_PER_TIMEOUT = 4,
    FIRST_RETRY_SECONDS = 1,
    LONGEST_RETRY_SECONDS = 8
};

/* The ids of the two requests that go to a daemon itself. */
enum {
    ASK_TOPOLOGY = 1,
    ASK_PAUSE
};

static void replace(char **text, const char *with)
{
    char *copy = xstrdup(with);

    free(*text);
    *text = copy;
}

void node_send(struct node *node, int run, const struct message *message)
{
    struct frame frame;
    char *json = message_to_frame(message, run, &frame);

    node->head->io.send(node->link, &frame);
    free(json);
}

static bool has_spoken(const struct node *node)
{
    return node->link && node->state >= NODE_GREETED;
}

static void configure(struct node *node, bool paused)
{
    struct head *head = node->head;
    int timeout_ms = (int)MIN(head->settings.link_timeout * 1000, 2e9);
    /* A local daemon sees the HNP die, so silence can only mean a debugger or SIGSTOP. */
    bool patient = paused || strcmp(head->io.kind(node->link), "local") == 0;

    node_send(
        node, 0,
        &(struct message){
            .type = MSG_CONFIGURE,
            .id = paused ? ASK_PAUSE : 0,
            .configure = {patient ? 0 : timeout_ms, paused ? 0 : timeout_ms / BEATS_PER_TIMEOUT},
        });
}

static void set_pausing(struct node *node, bool pausing)
{
    node->head->pausing_nodes += pausing - node->pausing;
    node->pausing = pausing;
}

void nodes_pause(struct head *head, bool paused)
{
    head->listening_since = head->now;
    for (int i = 0; i < head->node_count; i++) {
        if (has_spoken(head->nodes[i])) {
            configure(head->nodes[i], paused);
            set_pausing(head->nodes[i], paused);
        }
    }
}

static void forget_if_ours(struct table *table, const char *key, const struct node *node)
{
    if (key && table_get(table, key) == node)
        table_remove(table, key);
}

static void disconnect(struct node *node)
{
    struct head *head = node->head;

    if (node->link)
        head->io.close(node->link);
    node->link = NULL;
    node->state = NODE_DOWN;
    set_pausing(node, false);
    forget_if_ours(&head->topology_asked, node->topology_hash, node);
    forget_if_ours(&head->nodes_by_machine, node->machine, node);
    head->ledger_version++;
}

void node_lose(struct node *node, const char *why)
{
    struct head *head = node->head;
    bool was_up = node->state == NODE_UP;

    head_stir(head);
    if (node->problem == NULL)
        head_log(head, "%s is down: %s", node->name, why);
    replace(&node->problem, why);
    disconnect(node);
    node->retry_delay =
        was_up ? FIRST_RETRY_SECONDS : MIN(node->retry_delay * 2, LONGEST_RETRY_SECONDS);
    node->retry_at = head->now + node->retry_delay;
    if (was_up)
        EACH_SAFELY (run, &head->runs)
            run_host_lost(run, node, node->problem);
}

void node_set_topology(struct node *node, const struct topology *topology)
{
    node->topology = topology;
    free(node->load);
    node->load = xcalloc((size_t)topology->thread_count, sizeof *node->load);
}

void node_imagine(struct node *node, const struct topology *topology)
{
    node_set_topology(node, topology);
    node->state = NODE_UP;
}

static int learn_topology(struct node *node, const char *text, struct error *err)
{
    struct table *known = &node->head->topologies;

    forget_if_ours(&node->head->topology_asked, node->topology_hash, node);
    if (table_get(known, node->topology_hash))
        return 0;
    struct topology *topology = topology_decode(text ? text : "", err);
    if (topology == NULL)
        return fail(err, "it sent a bad topology: %s", err->text);
    table_put(known, node->topology_hash, topology);
    return 0;
}

static void merge_into(struct node *node, struct node *twin)
{
    disconnect(node);
    node->twin = twin;
    twin->claims += node->claims;
    node->claims = 0;
    node_add_alias(twin, node->name);
}

static int take_hello(struct node *node, const struct hello_message *hello, struct error *err)
{
    struct head *head = node->head;
    struct node *twin = table_get(&head->nodes_by_machine, hello->machine);

    if (hello->version != PROTOCOL_VERSION)
        return fail(err,
                    "its muster speaks protocol %d, not %d; drop --daemon-path or install this "
                    "version there",
                    hello->version, PROTOCOL_VERSION);
    if (twin && node->may_be_twin && node->topology == NULL && !head->settings.hosts_are_pretend) {
        merge_into(node, twin);
        return 0;
    }
    if (twin == NULL)
        table_put(&head->nodes_by_machine, hello->machine, node);
    replace(&node->account, hello->account);
    replace(&node->machine, hello->machine);
    replace(&node->architecture, hello->architecture);
    replace(&node->topology_hash, hello->topology_hash);
    node->daemon_pid = hello->pid;
    node->login_seconds = head->now - node->opened_at;
    node->state = NODE_GREETED;
    configure(node, false);
    return hello->topology ? learn_topology(node, hello->topology, err) : 0;
}

static int take_message(struct node *node, const struct message *message, struct error *err)
{
    bool greeted = has_spoken(node);

    if (message->type == MSG_HELLO && !greeted)
        return take_hello(node, &message->hello, err);
    if (message->type == MSG_HEARTBEAT && greeted)
        return 0;
    if (message->type == MSG_REPLY && greeted && message->id == ASK_TOPOLOGY)
        return learn_topology(node, message->reply.text, err);
    if (message->type == MSG_REPLY && greeted && message->id == ASK_PAUSE) {
        set_pausing(node, false);
        return 0;
    }
    return fail(err, "it sent an unexpected %s message", message_name(message->type));
}

static int take_frame(struct node *node, const struct frame *frame, struct error *err)
{
    struct message message;

    if (frame->run != 0 && node->state == NODE_UP)
        return dispatch_frame(node, frame, err);
    if (frame->run != 0 || frame->kind != FRAME_MESSAGE)
        return fail(err, "it sent an unexpected frame");
    head_stir(node->head);
    if (message_from_frame(frame, &message, err) < 0)
        return -1;
    int result = take_message(node, &message, err);
    message_release(&message);
    return result;
}

static void on_frame(void *node, const struct frame *frame)
{
    struct error err;

    if (take_frame(node, frame, &err) == 0)
        return;
    error_set(&err, "its daemon was cut off: %s", err.text);
    node_lose(node, err.text);
}

static void on_closed(void *node, const char *why)
{
    node_lose(node, why ? why : "its daemon ended");
}

void node_connect(struct node *node)
{
    static const struct link_handler handler = {on_frame, on_closed};
    struct head *head = node->head;

    if (node->state != NODE_DOWN)
        return;
    node->state = NODE_CONNECTING;
    node->opened_at = head->now;
    node->link =
        head->io.open(head->io.context, &(struct link_target){node->name, node->user, node->port},
                      &handler, node);
}

/* Hosts of one shape share a hash, and only one of them is asked for the topology behind it. */
static void complete_greeting(struct node *node)
{
    struct head *head = node->head;
    const struct topology *topology = table_get(&head->topologies, node->topology_hash);

    if (topology) {
        node_set_topology(node, topology);
        node->state = NODE_UP;
        replace(&node->problem, NULL);
        head->ledger_version++;
        head_log(head, "%s is up (%s)", node->name, head->io.kind(node->link));
    } else if (table_get(&head->topology_asked, node->topology_hash) == NULL) {
        table_put(&head->topology_asked, node->topology_hash, node);
        node_send(node, 0, &(struct message){.type = MSG_TOPOLOGY, .id = ASK_TOPOLOGY});
    }
}

static void check_pulse(struct node *node)
{
    struct head *head = node->head;
    double heard = MAX(head->io.last_heard(node->link), head->listening_since);
    struct error err;

    if (!head_is_due(head, heard + head->settings.link_timeout))
        return;
    error_set(&err, "its link has been silent for %g s (--link-timeout)",
              head->settings.link_timeout);
    node_lose(node, err.text);
}

void nodes_watch(struct head *head)
{
    double interval = head->settings.link_timeout / BEATS_PER_TIMEOUT;
    bool beat = interval > 0 && head->heartbeat_at <= head->now;

    /* A late beat means that we were stopped or starved, and so could not have heard anyone. */
    if (beat && head->now > head->heartbeat_at + interval)
        head->listening_since = head->now;
    if (beat)
        head->heartbeat_at = head->now + interval;
    if (interval > 0)
        head_is_due(head, head->heartbeat_at);
    for (int i = 0; i < head->node_count; i++) {
        struct node *node = head->nodes[i];

        if (beat && has_spoken(node))
            node_send(node, 0, &(struct message){.type = MSG_HEARTBEAT});
        if (interval > 0 && has_spoken(node))
            check_pulse(node);
    }
    for (int i = 0; i < head->node_count; i++)
        if (head->nodes[i]->state == NODE_GREETED)
            complete_greeting(head->nodes[i]);
}

void nodes_tend(struct head *head)
{
    for (int i = 0; i < head->node_count; i++) {
        struct node *node = head->nodes[i];
        bool needed = node->member || node->posts || (node->claims && !node->leaving);

        if (node->link && !needed) {
            head_log(head, "%s has left", node->name);
            disconnect(node);
            head_stir(head);
        } else if (node->member && node->state == NODE_DOWN && head_is_due(head, node->retry_at)) {
            node_connect(node);
        }
    }
}

static void free_topology(void *topology)
{
    topology_free(topology);
}

void nodes_free(struct head *head)
{
    for (int i = 0; i < head->node_count; i++) {
        struct node *node = head->nodes[i];

        disconnect(node);
        strv_clear(&node->aliases);
        free(node->name);
        free(node->user);
        free(node->problem);
        free(node->account);
        free(node->machine);
        free(node->architecture);
        free(node->topology_hash);
        free(node->load);
        free(node);
    }
    free(head->nodes);
    table_clear(&head->nodes_by_name, NULL);
    table_clear(&head->nodes_by_machine, NULL);
    table_clear(&head->topology_asked, NULL);
    table_clear(&head->topologies, free_topology);
}
