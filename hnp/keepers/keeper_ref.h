/* The HNP's handle on a keeper, the process that starts and serves one run's ranks on one host.
 * Each request has a keeper_set, which owns its keeper_refs. */
#ifndef MUSTER_HNP_KEEPERS_KEEPER_REF_H
#define MUSTER_HNP_KEEPERS_KEEPER_REF_H

#include "cli/run_spec.h"
#include "hnp/base/client_ref.h"
#include "hnp/hosts/registry.h"
#include "hnp/keepers/streams.h"
#include "transport/protocol/shared_bytes.h"

struct keeper_ref {
    struct keeper_set *set;
    struct host *host;
    struct peer peer;
    bool ending;              /* it has been told to end, and is sent no more messages */
    struct table told;        /* the names of the jobs that it has been sent */
    int plans, plans_drained; /* equal once all its ranks' output has arrived */
    bool has_leftovers;       /* its ranks' children have outlived them */
    long messages;            /* that it was sent before MSG_END */
    int clean_after;          /* how many it had when it said that it was clean; 0 if it is not */
    bool is_outdated;         /* all its ranks were those of an attempt that has failed */
    bool has_tunnel;          /* its daemon has been sent PACKET_HOSTS */
    struct keeper_streams streams;
    const void *updater;   /* the delivery that is preparing its directory; or NULL */
    bool has_directory;    /* that has been done at least once */
    bool is_in_place;      /* its host shares the user's directory */
    bool has_mount;        /* a server for its sshfs has been started */
    int generations;       /* of changes, that have been applied */
    long last_applied;     /* when the last was, by the run's count of them */
    int newest_listing;    /* the highest number of those that it has been offered */
    bool cannot_send;      /* its last generation has failed */
    char *work;            /* its directory with uncollected results, or NULL */
    double awaited_until;  /* until then, even Ctrl-C waits for it to deal with `work` */
    char *last_work;       /* the latest that was not NULL */
    bool has_left_results; /* there, as its last generation has failed */
    char *spool;           /* the path of its spool, or NULL */
    bool has_left_spool;   /* as its output was refused */
    struct call recovery;  /* no job uses the keeper while this MSG_RECOVER is open */
};

struct keeper_set {
    struct client_ref *client;
    const struct run_spec *spec;
    int run;    /* the number in their frames */
    char *name; /* of the run */
    struct keeper_ref **by_host;
    int size, count;
    char *run_json;               /* the JSON of the MSG_RUN that each keeper is sent first */
    int window;                   /* as encoded in `run_json` */
    bool is_local, lacks_secrets; /* likewise */
    bool has_kept_secrets;        /* from any of its keepers, ever */
    long changes;                 /* counts what the run's record must follow: see remains.h */
    long plan_bytes, sent_bytes;
    struct set_streams streams;
};

/* Some of a set's keepers, borrowed. */
struct keeper_list {
    struct keeper_ref **items;
    int count;
};

/* Where the reply to a keeper's request must go. */
struct asker {
    struct keeper_ref *keeper; /* NULL once it is gone, or has been answered */
    enum message_type type;
    int id;
};

void keepers_init(struct keeper_set *set, struct client_ref *client, const struct run_spec *spec,
                  int run, const char *name);
void keepers_clear(struct keeper_set *set); /* once all its keepers are freed */

struct keeper_ref *keepers_find(const struct keeper_set *set, const struct host *host);

/* As keepers_find(), but NULL for a keeper that is ending. */
struct keeper_ref *keepers_find_active(const struct keeper_set *set, const struct host *host);

/* Declares `item` and walks the set by host. The loop may free the current keeper. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define EACH_KEEPER(item, set)                                                                     \
    for (struct keeper_ref *item = keepers_from(set, 0), *item##_next;                             \
         (item) && (item##_next = keepers_from(set, (item)->host->index + 1), true);               \
         (item) = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */
struct keeper_ref *keepers_from(const struct keeper_set *set, int host_index);

/* Finds the host's keeper, or starts one. The host must be up. */
struct keeper_ref *keepers_open(struct keeper_set *set, struct host *host);
void keepers_send(struct keeper_set *set, const struct message *message);

void keepers_kill(struct keeper_set *set, int grace_ms); /* also those that are ending */
void keepers_end(struct keeper_set *set);

/* For a restart. The first has the keepers kill what the ranks left behind. The second, called
 * later, has them forget the old jobs. */
void keepers_end_attempt(struct keeper_set *set);
void keepers_forget_jobs(struct keeper_set *set);

/* Sends a MSG_PLAN as call() does, and counts it. */
void keeper_ref_send_plan(struct keeper_ref *keeper, struct call *plan_call,
                          const struct message *plan, reply_handler *handle, void *owner);

/* Sends `json`, the MSG_JOB of the job `name`, and lists that name in `told`. */
void keeper_ref_send_job(struct keeper_ref *keeper, const char *name, const char *json);
void keeper_ref_forget_job(struct keeper_ref *keeper, const char *name);
void keeper_ref_end_update(struct keeper_ref *keeper, bool is_complete);
void keeper_ref_set_work(struct keeper_ref *keeper, const char *path);
void keeper_ref_set_spool(struct keeper_ref *keeper, const char *path);
void keeper_ref_drained(struct keeper_ref *keeper, const struct drained_message *drained);
void keeper_ref_note_home(struct keeper_ref *keeper, int plans); /* for MSG_HOME */

void keeper_ref_end(struct keeper_ref *keeper);

/* Whether it is ending, and has nothing to clean up or to send, so that MSG_DONE is no news. */
bool keeper_ref_is_as_good_as_done(const struct keeper_ref *keeper);

/* Has it kill its ranks with no grace, lest they overwrite what a later attempt saves, and end. */
void keeper_ref_abandon(struct keeper_ref *keeper);

/* Fails the keeper's calls and streams, and marks it as ending. Unless it `has_left` in good order
 * it may still be alive, so its streams are closed towards it too. */
void keeper_ref_lose(struct keeper_ref *keeper, bool has_left);
void keeper_ref_free(struct keeper_ref *keeper); /* only after keeper_ref_lose() */

/* Each sends the reply, with the asker's type and id, unless the asker is gone or has been
 * answered. */
void answer(struct asker *asker, struct message reply);
void answer_shared(struct asker *asker, struct message reply, struct shared_bytes *data);
void answer_status(struct asker *asker, enum reply_status status, const char *problem);

#endif
