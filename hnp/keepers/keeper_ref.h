/* A keeper, the process that starts and serves one run's ranks on one host, as the HNP sees it.
 * A request's set owns its keepers. */
#ifndef MUSTER_HNP_KEEPERS_KEEPER_REF_H
#define MUSTER_HNP_KEEPERS_KEEPER_REF_H

#include "cli/run_spec.h"
#include "hnp/base/client_ref.h"
#include "hnp/hosts/registry.h"
#include "hnp/keepers/streams.h"
#include "transport/protocol/shared_bytes.h"

enum preloads_state {
    PRELOADS_NONE,
    PRELOADS_COMING,
    PRELOADS_THERE
};

struct keeper_ref {
    struct keeper_set *set;
    struct host *host;
    struct peer peer;
    bool ending;              /* it has been told to end, and is sent no more messages */
    struct table told;        /* the names of the jobs that it has been sent */
    int plans, plans_drained; /* equal while it holds no output that we lack */
    bool has_leftovers;       /* its ranks' children have outlived them */
    bool is_outdated;         /* all its ranks were those of an attempt that has failed */
    struct keeper_streams streams;
    enum preloads_state preloads;
    char *work;           /* the directory there whose results are still to come home, or NULL */
    double awaited_until; /* even after Ctrl-C: it is listing or deleting those */
};

struct keeper_set {
    struct client_ref *client;
    const struct run_spec *spec;
    int run;    /* the number in their frames */
    char *name; /* of the run */
    struct keeper_ref **by_host;
    int size, count;
    char *greeting; /* the head of their MSG_RUN */
    int window;     /* in that */
    bool is_local;  /* likewise */
    long plan_bytes, sent_bytes;
    struct set_streams streams;
};

/* Some of a set's keepers, borrowed. */
struct keeper_list {
    struct keeper_ref **items;
    int count;
};

/* Who is owed the reply to a request. */
struct asker {
    struct keeper_ref *keeper; /* NULL once it is gone */
    enum message_type type;
    int id;
};

void keepers_init(struct keeper_set *set, struct client_ref *client, const struct run_spec *spec,
                  int run, const char *name);
void keepers_clear(struct keeper_set *set); /* once all are freed */

struct keeper_ref *keepers_find(const struct keeper_set *set, const struct host *host);

/* NULL also for one that is ending. */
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

/* Between a run's attempts: has them end what the ranks left; and later, forget those jobs. */
void keepers_end_attempt(struct keeper_set *set);
void keepers_forget_jobs(struct keeper_set *set);

/* Calls the keeper with a MSG_PLAN. */
void keeper_ref_send_plan(struct keeper_ref *keeper, struct call *plan_call,
                          const struct message *plan, reply_handler *handle, void *owner);

/* A keeper knows a job from its MSG_JOB, which `json` is, until it forgets it. */
void keeper_ref_send_job(struct keeper_ref *keeper, const char *name, const char *json);
void keeper_ref_forget_job(struct keeper_ref *keeper, const char *name);
void keeper_ref_set_preloads(struct keeper_ref *keeper, enum preloads_state state);
void keeper_ref_set_work(struct keeper_ref *keeper, const char *path);
void keeper_ref_drained(struct keeper_ref *keeper, const struct drained_message *drained);

void keeper_ref_end(struct keeper_ref *keeper);

/* Fails its calls and streams. Unless it `has_left` in order, it may be alive, and is told. */
void keeper_ref_lose(struct keeper_ref *keeper, bool has_left);
void keeper_ref_free(struct keeper_ref *keeper); /* after that; nothing may still point to it */

/* Each replies, if the asker is still there and has had no reply. They fill in the type and id. */
void answer(struct asker *asker, struct message reply);
void answer_shared(struct asker *asker, struct message reply, struct shared_bytes *data);
void answer_status(struct asker *asker, enum reply_status status, const char *problem);

#endif
