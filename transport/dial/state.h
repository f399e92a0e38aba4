/* A dial's insides, shared by dial.c (its life), approach.c (the steps before an ssh attempt) and
 * attempt.c (an attempt, and what follows its failure). */
#ifndef MUSTER_TRANSPORT_DIAL_STATE_H
#define MUSTER_TRANSPORT_DIAL_STATE_H

#include "transport/dial/carrier.h"
#include "transport/dial/dial.h"
#include "transport/dial/gate.h"
#include "transport/dial/greeting.h"
#include "transport/dial/route.h"
#include "transport/ssh/setup.h"

struct dialer {
    struct event_base *base;
    const struct link_settings *settings;
    struct reaper *reaper;
    struct gate gate;
    /* Made when first needed, and dropped whenever no dial is under way: a standing cluster should
     * not keep keys in memory. The setup may also be dropped between any two steps of a dial. */
    int under_way;
    struct ssh_setup *setup;
    struct bytes image;
    struct event *same_turn; /* active from a dial's start to the end of that turn of the loop */
};

typedef void dial_step(struct dial *dial);

struct dial {
    struct dialer *dialer;
    const struct dial_handler *handler;
    void *owner;
    struct link_target target; /* owns its strings */
    enum route route;
    char *reason;
    char *detour; /* why the route before this one failed, or NULL */
    bool under_way, is_up;

    struct event *wake; /* runs `next` */
    dial_step *next;
    struct event *deadline;
    double due;           /* when `deadline` should fire */
    struct ticket seat;   /* under the user's limit on connecting hosts */
    struct ticket turn;   /* at `ssh -G`, then at the sshd */
    struct ticket client; /* among the OpenSSH clients that are logging in */
    char *failure;

    struct ssh_access *access;
    struct event *query; /* reads `ssh -G` */
    struct evbuffer *printed;
    struct lookup *lookup;
    struct addresses addresses;

    struct carrier carrier;
    struct greeting *greeting;
    dial_step *after_end; /* runs once the carrier has ended, or `patience` has run out */
    double patience;
    int drops, misses;
    bool distrusts_cache;
};

/* Runs a step from the loop, after a pause. */
void dial_later(struct dial *dial, dial_step *step, double seconds);

/* Runs a step once the ticket is inside the lane. Queueing does not count towards the timeout. */
void dial_queue(struct dial *dial, struct ticket *ticket, const char *lane, int width,
                dial_step *step);

/* Runs a step once the carrier has ended, or has had a moment to. */
void dial_await_end(struct dial *dial, dial_step *step);

/* Starts the timeout afresh; 0 for none. */
void dial_allow(struct dial *dial, double seconds);

void dial_switch(struct dial *dial, enum route route, const char *why);
void dial_succeed(struct dial *dial, struct bytes rest);
void dial_fail(struct dial *dial, const char *why);

/* Takes the steps that the route needs, and then an attempt. */
void approach_start(struct dial *dial);
void approach_clear(struct dial *dial);

/* Lets others have the turns that only a login needs. */
void approach_logged_in(struct dial *dial);

void attempt_start(struct dial *dial);
void attempt_clear(struct dial *dial);

/* Decides what follows a failure. */
void attempt_failed(struct dial *dial, const struct ending *ending);
void attempt_timed_out(struct dial *dial);

#endif
