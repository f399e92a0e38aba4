/* One host: the link to its daemon, what the daemon told of it, and its line in the ledger.
 * The registry owns it and keeps it for the HNP's life, so pointers to it never dangle. */
#ifndef MUSTER_HNP_HOSTS_HOST_H
#define MUSTER_HNP_HOSTS_HOST_H

#include "hnp/base/context.h"
#include "hnp/hosts/silence.h"
#include "mapper/steps/map.h"
#include "transport/protocol/message.h"

/* In this order, and from any of them back to HOST_DOWN. */
enum host_state {
    HOST_DOWN,
    HOST_CONNECTING,
    HOST_GREETED, /* its topology is still to come */
    HOST_UP,
};

enum {
    PING_SECONDS = 3 /* a host that leaves a ping unanswered for so long is silent */
};

/* What the hosts note about themselves, so that a turn need not look at them all. */
struct host_news {
    TAILQ_HEAD(, host) changed; /* they may now be unneeded, or complete their greeting */
    long losses;                /* grows whenever one goes down */
    long logins;                /* how many have been begun; each has its number */
    int questions, pausing, reconnecting;
    int without_devices; /* they have spoken, and could tell theirs */
    bool has_unasked;    /* some of those may not have been asked */
};

struct host {
    struct context *context;
    struct registry *registry;
    struct host_news *news;
    TAILQ_ENTRY(host) siblings; /* among the changed */
    bool has_changed;
    int index;
    char *name, *user;
    int port;
    int likely_port; /* a slot count that may have been meant as the port; else 0 */
    struct strv aliases;
    bool may_be_alias;     /* added late, so perhaps a known host under another name */
    struct host *alias_of; /* it was */
    bool is_twin;          /* the user gave its machine two names at the start: two hosts */

    enum host_state state;
    struct link *link;
    struct peer daemon;
    struct call topology_call, devices_call, ping_call, pause_call;
    char *problem;           /* why it last went down; NULL again once it is up */
    struct message question; /* of its login, with an id while it awaits the answer */
    long login, ended_login; /* the numbers of its last, and of the last that failed or was lost */
    double opened_at, login_seconds;
    bool was_asked; /* its login needed an answer */
    struct silence silence;
    double pinged_at;           /* 0 once that is answered */
    struct silence early_probe; /* while a job waits for the answer */
    double sought_at;
    bool is_reconnecting;
    double reconnected_at;
    bool is_paused; /* it is to sit out a stop of the HNP */
    bool pausing;   /* and has yet to confirm that */

    char *account; /* as its daemon gave it, or NULL */
    char *machine, *architecture, *topology_hash, *glibc;
    int daemon_pid;
    struct host_network network;     /* with no stack until its daemon has told */
    struct message network_message;  /* owns what that points to */
    const struct topology *topology; /* outlasts a loss */
    struct devices devices;          /* likewise; asked for only when a job wants GPUs */
    bool owes_devices;               /* its daemon is there, and has not told them */
    int *gpu_load;                   /* ranks on each; NULL until there is one */

    int in_use;             /* living ranks of all runs */
    int *load;              /* of each hardware thread */
    struct ints taken_cpus; /* by other musters, as its daemon last told: a set of OS indexes */
    bool has_cpu_lock;      /* other daemons there wait for our first plan */
    int claims, keepers;    /* the link is closed when nothing needs it */
    struct ints abandoned;  /* the runs whose keepers there were given up on, and have yet to end */
    bool was_mapped;

    /* In a standing cluster. */
    bool member, leaving;
    int invitations; /* --add-host commands that wait; one that has left gets no rank meanwhile */
    struct host_slots slots;
    double retry_at, retry_delay;
};

struct host *host_create(struct context *context, struct registry *registry, struct host_news *news,
                         int index, const char *name);
void host_free(struct host *host);
void host_note_change(struct host *host);
void host_forget_change(struct host *host);

/* Takes the user and port, unless something relies on the way that the host is reached. */
void host_set_login(struct host *host, const struct named_host *named);
int host_check_login(const struct host *host, const struct named_host *named, struct error *err);
bool host_is_here(const struct host *host);
bool host_is_local(const struct host *host); /* its daemon is our child */
void host_add_alias(struct host *host, const char *name);
void host_set_alias_of(struct host *host, struct host *known); /* which takes over all it had */
void host_drop_aliases(struct host *host);
void host_end_alias(struct host *host); /* its name may mean another machine by now */
void host_set_twins(struct host *host, struct host *other);

/* The life of its link, which the registry drives. */
void host_open(struct host *host, const struct link_handler *handler, bool may_ask);
void host_take_question(struct host *host, const struct ask_message *question);
void host_answer(struct host *host, const char *text); /* NULL declines */
void host_take_hello(struct host *host, const struct hello_message *hello);
void host_set_taken_cpus(struct host *host, const char *list);
void host_set_network(struct host *host, const struct host_network *network);
void host_release_cpu_lock(struct host *host); /* once a job could have been mapped onto it */
void host_set_up(struct host *host, const struct topology *topology); /* which it borrows */
void host_set_topology(struct host *host, const struct topology *topology);
void host_ask_for_devices(struct host *host); /* unless that is done, or cannot be */
void host_close(struct host *host);
void host_set_reconnecting(struct host *host, bool is_reconnecting);
void host_set_problem(struct host *host, const char *why); /* before host_close(), for a loss */

bool host_has_spoken(const struct host *host);
bool host_is_wanted(const struct host *host);                       /* for further ranks */
bool host_has_reported_since(const struct host *host, double time); /* what it had to say by then */
int host_check_silence(struct host *host, double listening_since, struct error *err);
void host_send_frame(struct host *host, const struct frame *frame); /* unless it has no link */

/* Asks for a sign of life, unless that is under way. A host that gives none is silent long before
 * it is lost, and gets no new ranks meanwhile. */
void host_ping(struct host *host);
bool host_is_silent(const struct host *host);
bool host_has_answered(const struct host *host, double since);

/* For a silent host that a job needs: tries a new login now and then. Under --reconnect that takes
 * over the link. Otherwise returns whether it has worked, which the link still does not. */
bool host_seek(struct host *host);

/* Has the daemon sit out, or watch again for, silence from the HNP. */
void host_pause(struct host *host, bool paused);

/* Each `change` is +1 or -1. */
void host_count_claim(struct host *host, int change);
void host_count_invitation(struct host *host, int change);
void host_count_keeper(struct host *host, int change);
void host_count_rank(struct host *host, const struct map_rank *rank, int change);
void host_set_abandoned(struct host *host, int run, bool is_abandoned);
void host_set_mapped(struct host *host);

void host_allow_alias(struct host *host);
void host_stop_leaving(struct host *host); /* for a spawn that adds a former member to its run */
void host_join(struct host *host, const struct host_slots *slots);
void host_leave(struct host *host);

#endif
