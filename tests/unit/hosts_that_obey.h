/* A world whose keepers start their ranks and end when told, and keep each other request for the
 * test to answer. */
#ifndef MUSTER_TESTS_UNIT_HOSTS_THAT_OBEY_H
#define MUSTER_TESTS_UNIT_HOSTS_THAT_OBEY_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "hnp/run/run.h"
#include "tests/unit/world.h"

#undef fail
#include <cmocka.h>

enum {
    MOST_OBEYING = 16
};

struct obeying_world {
    struct world world; /* first, so that a link leads back here */
    struct message last[MOST_OBEYING]
                       [MSG_TYPE_COUNT]; /* by link and type; with no id if none came */
    struct text packets;                 /* a line for each of the tunnel's and the terminals' */
};

static inline struct message *last_request(struct link *link, enum message_type type)
{
    struct obeying_world *self = (struct obeying_world *)link->world;
    int index = 0;

    while (self->world.links[index] != link)
        index++;
    return &self->last[index][type];
}

static inline void obey(struct link *link, int run, const struct message *message)
{
    struct message reply = message_reply(message->type, message->id);
    int pids[] = {7, 8, 9, 10};

    message_release(last_request(link, message->type));
    message_copy(message, last_request(link, message->type));
    if (message->type == MSG_PLAN)
        reply.started.pids = (struct ints){pids, message->plan.rank_count};
    if (message->type == MSG_LISTEN)
        reply.listening = (struct listen_reply){1000, "secret"};
    if (message->id && (message->type == MSG_PLAN || message->type == MSG_CHECK ||
                        (run == 0 && message->type != MSG_DIAL)))
        link_say(link, run, &reply);
    if (message->type == MSG_END)
        link_say(link, run, &(struct message){.type = MSG_DONE});
}

static inline void note_packet(struct link *link, int run, const struct packet *packet)
{
    static const char *const names[PACKET_TYPE_COUNT] = {"data", "credit", "reserve", "reserved",
                                                         "end",  "close",  "open",    "opened",
                                                         "gone", "resize", "hosts",   "flush"};

    (void)run;
    if (packet->kind == FRAME_TUNNEL || packet->kind == FRAME_TERMINAL)
        fprintf(((struct obeying_world *)link->world)->packets.file, "%s %s %d\n", link->name,
                names[packet->type], packet->rank);
}

static inline struct obeying_world *obeying_create(void)
{
    struct obeying_world *self = xcalloc(1, sizeof *self);

    world_init_with(&self->world, (struct hnp_settings){0});
    self->world.hear = obey;
    self->world.hear_packet = note_packet;
    text_open(&self->packets);
    return self;
}

static inline void obeying_free(struct obeying_world *self)
{
    world_collapse(&self->world);
    for (int i = 0; i < MOST_OBEYING; i++)
        for (int type = 0; type < MSG_TYPE_COUNT; type++)
            message_release(&self->last[i][type]);
    free(text_close(&self->packets));
    free(self);
}

static inline void pass_time(struct obeying_world *self, double seconds)
{
    world_settle(&self->world);
    self->world.now += seconds;
    world_settle(&self->world);
}

/* Answers the host's last request of the reply's type, in run 1 or as its daemon. */
static inline void reply_from(struct obeying_world *self, int host, struct message reply)
{
    struct link *link = self->world.links[host];

    reply.is_reply = true;
    reply.id = last_request(link, reply.type)->id;
    assert_int_not_equal(reply.id, 0);
    link_say(link, reply.type != MSG_DIAL, &reply);
    world_settle(&self->world);
}

/* Checks all that the hosts have been sent since the last call. */
static inline void expect_packets(struct obeying_world *self, const char *expected)
{
    world_settle(&self->world);
    char *packets = text_close(&self->packets);

    assert_string_equal(packets, expected);
    free(packets);
    text_open(&self->packets);
}

static inline void expect_said(struct client *client, const char *part)
{
    if (strstr(client_said(client), part) == NULL)
        fail_msg("\"%s\" is not in: %s", part, client_said(client));
}

#endif
