/* A made-up world for the HNP's core: hosts, keepers and clients that do as a test tells them, and
 * a clock that it turns. What the HNP sends is recorded at once; what a host says waits in a
 * queue. */
#ifndef MUSTER_TESTS_UNIT_WORLD_H
#define MUSTER_TESTS_UNIT_WORLD_H

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "hnp/base/task.h"
#include "hnp/server/session.h"
#include "util/version.h"

struct parcel {
    struct frame frame;
    char *bytes;
};

struct link {
    struct world *world;
    char name[32];
    const struct link_handler *handler;
    void *owner;
    bool greeted, closed;
    double silent_from, silent_until; /* nothing that it says arrives in between */
    double heard;
    double since;  /* its login or its outage began */
    int boot;      /* of its machine, when it greeted */
    int listeners; /* for probes, that are open */
    bool is_reconnecting;
    bool is_to_reconnect; /* the HNP has asked for that */
    struct parcel *outbox;
    int queued, delivered;
};

struct client {
    struct options *options;
    struct request *request; /* NULL once finished */
    int status;
    uint32_t reopened_stdin; /* the id that the HNP has given it, until that is answered */
    struct text said;
};

enum {
    WORLD_LINK_TIMEOUT = 4
};

struct world {
    const char *cwd; /* of its clients; NULL for the root */
    const char *env; /* their variables, joined by spaces; may be NULL */
    struct hnp *hnp;
    double now;
    bool is_woken;
    double beat; /* the time between a link's signs of life; 0 if they never pause */
    char *topology;
    struct link **links;
    int link_count;
    struct client **clients;
    int client_count;
    struct task **tasks;
    int task_count;
    void (*hear)(struct link *link, int run, const struct message *message);
    void (*hear_packet)(struct link *link, int run, const struct packet *packet);
};

static inline double world_now(void *world)
{
    return ((struct world *)world)->now;
}

static inline void world_wake(void *world)
{
    ((struct world *)world)->is_woken = true;
}

static inline void world_log(void *world, const char *line)
{
    (void)world, (void)line;
}

static inline int world_start_task(void *context, struct task *task, struct error *err)
{
    struct world *world = context;

    (void)err;
    *APPEND(world->tasks, world->task_count) = task;
    return 0;
}

static inline void world_end_task(struct world *world, int index)
{
    struct task *task = world->tasks[index];

    world->tasks[index] = world->tasks[--world->task_count];
    task->perform(task);
    task_done(task, &world->hnp->context);
}

static inline struct link *world_open(void *context, const struct link_target *target,
                                      const struct link_handler *handler, void *owner)
{
    struct world *world = context;
    struct link *link = *APPEND(world->links, world->link_count) = xcalloc(1, sizeof *link);

    *link = (struct link){.world = world, .handler = handler, .owner = owner, .since = world->now};
    snprintf(link->name, sizeof link->name, "%s", target->name);
    return link;
}

static inline void world_send(struct link *link, const struct frame *frame)
{
    struct message message;
    struct packet packet;
    struct error err;

    if (link->closed || !link->greeted ||
        (frame->kind != FRAME_MESSAGE && packet_from_frame(frame, &packet, &err) < 0))
        abort();
    if (frame->kind != FRAME_MESSAGE && link->world->hear_packet)
        link->world->hear_packet(link, frame->run, &packet);
    if (frame->kind != FRAME_MESSAGE)
        return;
    if (message_from_frame(frame, &message, &err) < 0)
        abort();
    if (link->world->hear)
        link->world->hear(link, frame->run, &message);
    message_release(&message);
}

static inline void world_close(struct link *link)
{
    link->closed = true;
}

static inline double world_last_heard(const struct link *link)
{
    const struct world *world = link->world;
    double until = world->now < link->silent_until ? link->silent_from : world->now;

    if (link->is_reconnecting)
        return world->now;
    return world->beat ? MAX(link->heard, until - fmod(until, world->beat)) : until;
}

static inline bool world_reconnect(struct link *link, const char *why)
{
    (void)why;
    link->is_to_reconnect = true;
    return true;
}

static inline const char *world_kind(const struct link *link)
{
    (void)link;
    return "made-up";
}

static inline const char *world_slurm_error(struct link *link)
{
    (void)link;
    return NULL;
}

static inline bool world_is_here(const struct link_target *target)
{
    return strcmp(target->name, "head") == 0 && !target->user && !target->port;
}

static inline void world_tell(void *argument, const struct frame *frame)
{
    struct client *client = argument;
    struct packet packet;
    struct error err;

    if (packet_from_frame(frame, &packet, &err) < 0)
        return;
    if (packet.type == PACKET_DATA && packet.data.size)
        fwrite(packet.data.start, 1, packet.data.size, client->said.file);
    if (packet.kind == FRAME_STDIN && packet.type == PACKET_OPEN)
        client->reopened_stdin = packet.stream;
}

static inline void client_send_packet(struct client *client, struct packet packet)
{
    struct packet_head head;
    struct frame frame = packet_to_frame(&packet, &head);

    hnp_take_frame(client->request, &frame);
}

/* Answers the HNP's wish to have stdin from the start. Returns whether it had one. */
static inline bool client_rewind(struct client *client, const char *problem)
{
    uint32_t id = client->reopened_stdin;

    if (id == 0 || client->request == NULL)
        return false;
    client->reopened_stdin = 0;
    client_send_packet(client, (struct packet){*problem ? PACKET_CLOSE : PACKET_OPENED, FRAME_STDIN,
                                               id, .data = {problem, strlen(problem)}});
    return true;
}

static inline void world_finish(void *argument, int status)
{
    struct client *client = argument;

    if (client->request == NULL)
        abort();
    client->request = NULL;
    client->status = status;
}

static inline void world_init_with(struct world *world, struct hnp_settings settings)
{
    struct hnp_io io = {
        .owner = world,
        .now = world_now,
        .wake = world_wake,
        .log = world_log,

        .start_task = world_start_task,
        .open = world_open,
        .send = world_send,
        .close = world_close,
        .reconnect = world_reconnect,
        .last_heard = world_last_heard,
        .kind = world_kind,
        .reason = world_kind,
        .take_slurm_error = world_slurm_error,
        .is_here = world_is_here,
        .tell = world_tell,
        .finish = world_finish,
    };
    struct error err;
    struct topology *topology = must_have(topology_from_synthetic("package:2 core:2 pu:1", &err));

    *world = (struct world){.now = 1, .topology = topology_encode(topology)};
    topology_free(topology);
    settings.hostname = "head";
    settings.log_path = settings.cluster;
    world->hnp = hnp_create(&io, &settings);
}

static inline void world_init(struct world *world, const char *cluster)
{
    world_init_with(world,
                    (struct hnp_settings){.cluster = cluster, .link_timeout = WORLD_LINK_TIMEOUT});
}

/* No run may be left. */
static inline void world_free(struct world *world)
{
    hnp_free(world->hnp);
    for (int i = 0; i < world->link_count; i++) {
        for (int at = 0; at < world->links[i]->queued; at++)
            free(world->links[i]->outbox[at].bytes);
        free(world->links[i]->outbox);
        free(world->links[i]);
    }
    for (int i = 0; i < world->client_count; i++) {
        options_free(world->clients[i]->options);
        free(text_close(&world->clients[i]->said));
        free(world->clients[i]);
    }
    while (world->task_count--)
        world->tasks[world->task_count]->discard(world->tasks[world->task_count]);
    free(world->tasks);
    free(world->links);
    free(world->clients);
    free(world->topology);
}

/* The runs are named r1, r2... */
static inline struct client *world_submit(struct world *world, const char *command_line)
{
    struct client *client = *APPEND(world->clients, world->client_count) =
        xcalloc(1, sizeof *client);
    struct invocation invocation = {.cwd = xstrdup(world->cwd ? world->cwd : "/")};
    struct error err;
    char name[16];

    strv_split(&invocation.argv, command_line, " ");
    strv_split(&invocation.env, world->env, " ");
    client->options = options_parse(&invocation, &err);
    if (client->options == NULL) {
        complain("%s: %s", command_line, err.text);
        abort();
    }
    invocation_clear(&invocation);
    text_open(&client->said);
    snprintf(name, sizeof name, "r%d", world->client_count);
    client->request =
        hnp_submit(world->hnp, &(struct submission){session_kind(client->options),
                                                    &client->options->run, name, client});
    return client;
}

static inline const char *client_said(struct client *client)
{
    fflush(client->said.file);
    return client->said.bytes;
}

static inline void link_say(struct link *link, int run, const struct message *message)
{
    struct parcel *parcel = APPEND(link->outbox, link->queued);

    parcel->bytes = message_to_frame(message, run, &parcel->frame);
}

static inline void link_say_packet(struct link *link, int run, struct packet packet)
{
    struct parcel *parcel = APPEND(link->outbox, link->queued);
    struct packet_head *head = xmalloc(sizeof *head + packet.data.size);

    if (packet.data.size)
        packet.data.start = memcpy(head + 1, packet.data.start, packet.data.size);
    parcel->bytes = (char *)head;
    parcel->frame = packet_to_frame(&packet, head);
    parcel->frame.run = run;
}

static inline bool link_is_cut(const struct link *link)
{
    return link->is_reconnecting || link->world->now < link->silent_until;
}

/* Hands the HNP the oldest thing that the host said. Returns whether there was any. */
static inline bool link_deliver(struct link *link)
{
    if (link->closed || link->delivered == link->queued || link_is_cut(link))
        return false;
    struct frame frame = link->outbox[link->delivered++].frame;
    link->heard = link->world->now;
    link->handler->frame(link->owner, &frame);
    return true;
}

static inline void link_greet_with(struct link *link, const char *machine,
                                   struct host_network network)
{
    link->greeted = true;
    link_say(link, 0,
             &(struct message){
                 .type = MSG_HELLO,
                 .hello = {muster_release, 1, link->name, "sim", machine, "hash",
                           .topology = link->world->topology, .network = network, .glibc = "2.36"},
             });
}

static inline void link_greet_as(struct link *link, const char *machine)
{
    link_greet_with(link, machine, (struct host_network){.stack = machine});
}

/* Names that agree up to a dot are one machine. */
static inline void link_greet(struct link *link)
{
    char *machine = xstrndup(link->name, strcspn(link->name, "."));

    link_greet_as(link, machine);
    free(machine);
}

static inline void link_break(struct link *link)
{
    link->handler->closed(link->owner, "it broke");
}

/* Greets, delivers and advances until nothing more happens. */
static inline void world_settle(struct world *world)
{
    for (int quiet = 0; quiet < 3; quiet++) {
        hnp_advance(world->hnp);
        for (; world->task_count; quiet = 0)
            world_end_task(world, 0);
        for (int i = 0; i < world->client_count; i++)
            quiet *= !client_rewind(world->clients[i], "");
        for (int i = 0; i < world->link_count; i++) {
            if (!world->links[i]->greeted)
                link_greet(world->links[i]);
            while (link_deliver(world->links[i]))
                quiet = 0;
        }
    }
}

/* Ends every run the hard way. */
static inline void world_collapse(struct world *world)
{
    hnp_stop(world->hnp);
    for (int i = 0; i < world->link_count; i++)
        if (!world->links[i]->closed)
            link_break(world->links[i]);
    hnp_advance(world->hnp);
    if (!hnp_is_done(world->hnp))
        abort();
    world_free(world);
}

#endif
