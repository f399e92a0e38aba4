/* One host: the link to its daemon, the facts that the daemon reported, and what all runs use
 * there. The registry owns it and keeps it for the HNP's life, so pointers to it never dangle. */
#ifndef MUSTER_HNP_HOSTS_HOST_H
#define MUSTER_HNP_HOSTS_HOST_H

#include "hnp/base/context.h"
#include "hnp/hosts/silence.h"
#include "mapper/steps/map.h"
#include "transport/protocol/message.h"

/* A host passes through these in order, and can fall back to HOST_DOWN from any. */
enum host_state {
    HOST_DOWN,
    HOST_CONNECTING,
    HOST_GREETED, /* MSG_HELLO has come, but the topology is not yet known */
    HOST_UP,
};

enum {
    PING_SECONDS = 3 /* a host that leaves a ping unanswered for so long is silent */
};

/* Totals and a list of changes that the hosts keep up to date, so that no turn scans all hosts. */
struct host_news {
    TAILQ_HEAD(, host) changed; /* hosts for the registry to look at in the next turn */
    long losses;                /* how many times a host has gone down */
    long logins;                /* how many logins have begun, which also numbers them */
    long pool_changes;          /* how often a host has come, come back, or been taken away */
    int questions, pausing, reconnecting; /* how many hosts are in each state */
    int without_devices;                  /* hosts with `owes_devices` */
    bool has_unasked;                     /* some of those may not have been sent MSG_DEVICES */
};

struct host {
    struct context *context;
    struct registry *registry;
    struct host_news *news;
    TAILQ_ENTRY(host) siblings; /* in `host_news.changed` */
    bool has_changed;
    int index;
    char *name, *user;
    int port;
    int likely_port; /* a slot count that may have been meant as the port; else 0 */
    struct strv aliases;
    bool may_be_alias;     /* added late, so perhaps a known host under another name */
    struct host *alias_of; /* that known host, once found; else NULL */
    bool is_twin;          /* its machine was listed under two names, as two hosts */

    enum host_state state;
    struct link *link;
    struct peer daemon;
    struct call topology_call, devices_call, ping_call, pause_call;
    char *problem;           /* why it last went down; NULL again once it is up */
    struct message question; /* its login's prompt; `id` is 0 unless one is pending */
    long login, ended_login; /* its latest login, and the latest that failed or was lost */
    double opened_at, login_seconds;
    bool was_asked; /* its login needed an answer from the user */
    struct silence silence;
    double pinged_at;           /* 0 unless a ping is unanswered */
    struct silence early_probe; /* host_seek()'s second login */
    double sought_at;           /* when host_seek() last tried */
    bool is_reconnecting;
    double reconnected_at; /* when that last began or ended */
    double heard_at;       /* as of the last check of its link */
    double missing_since;  /* valid while host_is_missing() */
    bool is_paused;        /* the daemon is to tolerate silence from the HNP */
    bool pausing;          /* the daemon has yet to confirm `is_paused` */

    char *account; /* the user's name there; may be NULL */
    char *machine, *architecture, *topology_hash, *glibc;
    int daemon_pid;
    char *link_socket;               /* as in struct hello_message */
    struct host_network network;     /* `stack` is NULL until the daemon has reported */
    struct message network_message;  /* owns what `network` points to */
    long network_version;            /* counts the reports of `network` */
    const struct topology *topology; /* kept when the host goes down */
    struct devices devices;          /* likewise; asked for only when a job wants GPUs */
    bool owes_devices;               /* its daemon is up, and has not reported `devices` */
    int *gpu_load;                   /* ranks on each GPU; NULL until there is one */

    int in_use;             /* living ranks of all runs */
    int *load;              /* ranks counted on each hardware thread */
    struct ints taken_cpus; /* OS indexes of the CPUs that other musters have bound */
    struct ints taken_gpus; /* indexes of the GPUs that they have */
    bool has_cpu_lock;      /* other daemons wait for its first plan: daemon/taken_cpus.h */
    int claims, keepers;    /* how many; the link is closed when nothing needs it */
    int seekers;            /* runs that want it logged in to again whenever it is down */
    struct ints abandoned;  /* runs whose keeper here timed out, and has yet to end */
    bool was_mapped;

    double retry_at, retry_delay;

    /* In a standing cluster. */
    bool member, leaving;
    int invitations; /* pending --add-host commands; these keep even a leaving host wanted */
    struct host_slots slots;
};

struct host *host_create(struct context *context, struct registry *registry, struct host_news *news,
                         int index, const char *name);
void host_free(struct host *host);
void host_note_change(struct host *host);
void host_forget_change(struct host *host);

/* The second adopts the user and port of `named`, unless the first holds: the host is in use. */
bool host_keeps_login(const struct host *host);
void host_set_login(struct host *host, const struct named_host *named);
int host_check_login(const struct host *host, const struct named_host *named, struct error *err);
bool host_is_here(const struct host *host);
bool host_is_local(const struct host *host);   /* its daemon is our child */
bool host_is_on_head(const struct host *host); /* by its greeting, under any name or account */
void host_add_alias(struct host *host, const char *name);
void host_set_alias_of(struct host *host, struct host *known); /* moves claims and membership */
void host_drop_aliases(struct host *host);
void host_end_alias(struct host *host); /* clears `alias_of` */
void host_set_twins(struct host *host, struct host *other);

/* The registry calls these as the link comes up and goes down. */
void host_open(struct host *host, const struct link_handler *handler, bool may_ask);
void host_take_question(struct host *host, const struct ask_message *question);
void host_answer(struct host *host, const char *text); /* NULL declines */
void host_take_hello(struct host *host, const struct hello_message *hello);
void host_set_taken(struct host *host, struct taken_lists taken);
void host_set_network(struct host *host, const struct host_network *network);
void host_release_cpu_lock(struct host *host); /* once jobs have had a chance to be mapped */
void host_set_up(struct host *host, const struct topology *topology); /* borrows `topology` */
void host_set_topology(struct host *host, const struct topology *topology);
void host_ask_for_devices(struct host *host); /* does nothing unless they are owed and unasked */
void host_close(struct host *host);
void host_set_reconnecting(struct host *host, bool is_reconnecting);
void host_set_problem(struct host *host, const char *why); /* before host_close(), for a loss */

/* Whether the daemon has sent MSG_HELLO on the present link. */
bool host_has_spoken(const struct host *host);
bool host_is_wanted(const struct host *host);  /* whether it may get further ranks */
bool host_is_missing(const struct host *host); /* it is reconnecting, or was lost or unreachable */
/* Whether it is reconnecting, and has been out for --link-timeout while the HNP was listening. */
bool host_is_overdue(const struct host *host, double listening_since);
/* Whether all that the daemon sent up to `time` has arrived. */
bool host_has_reported_since(const struct host *host, double time);
int host_check_silence(struct host *host, double listening_since, struct error *err);
void host_send_frame(struct host *host, const struct frame *frame); /* if it has a link */

/* Pings the daemon, unless a ping is pending. A host from which nothing then comes for PING_SECONDS
 * is "silent": it gets no new ranks, but is not lost before --link-timeout. */
void host_ping(struct host *host);
bool host_is_silent(const struct host *host);
bool host_has_answered(const struct host *host, double since);

/* For a silent host that a job needs: tries a second login, at most once a second. Returns whether
 * one has succeeded. Under --reconnect that login replaces the link, and the result is false. */
bool host_seek(struct host *host);

/* With `paused`, tells the daemon not to time out while the HNP is stopped, as by Ctrl-Z. */
void host_pause(struct host *host, bool paused);

/* Each `change` is +1 or -1. */
void host_count_claim(struct host *host, int change);
void host_count_invitation(struct host *host, int change);
void host_count_seeker(struct host *host, int change);
void host_count_keeper(struct host *host, int change);
void host_count_rank(struct host *host, const struct map_rank *rank, int change);
void host_set_abandoned(struct host *host, int run, bool is_abandoned);
void host_set_mapped(struct host *host);

void host_allow_alias(struct host *host);
void host_stop_leaving(struct host *host); /* for a spawn that adds a former member to its run */
void host_join(struct host *host, const struct host_slots *slots);
void host_leave(struct host *host);

#endif
