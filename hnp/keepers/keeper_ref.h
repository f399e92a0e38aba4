/* A keeper, the process that starts and serves one run's ranks on one host, as the HNP sees it.
 * A request's set owns its keepers. */
#ifndef MUSTER_HNP_KEEPERS_KEEPER_REF_H
#define MUSTER_HNP_KEEPERS_KEEPER_REF_H

#include "cli/run_spec.h"
#include "hnp/hosts/claims.h"
#include "hnp/hosts/host.h"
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
    bool ending;              /* it has been told to end, and is sent nothing more */
    struct table told;        /* the names of the jobs that it has been sent */
    int window;               /* its credit for each stream of output */
    int plans, plans_drained; /* equal while it holds no output that we lack */
    bool has_leftovers;       /* its ranks' children have outlived them */
    bool is_outdated;         /* all its ranks were those of an attempt that has failed */
    struct keeper_streams streams;
    enum preloads_state preloads;
    char *work;           /* the directory there whose results are still to come home, or NULL */
    double awaited_until; /* even in haste: it is listing or deleting those */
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

/* Who is owed the reply to a request. */
struct asker {
    struct keeper_ref *keeper; /* NULL once it is gone */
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

void keeper_ref_send(struct keeper_ref *keeper, const struct message *message);
void keeper_ref_send_frame(struct keeper_ref *keeper, const struct frame *frame);

/* These take encoded messages. A keeper knows a job from its MSG_JOB until it forgets it. */
void keeper_ref_send_job(struct keeper_ref *keeper, const char *name, const char *json);
void keeper_ref_send_plan(struct keeper_ref *keeper, const char *json);
void keeper_ref_forget_job(struct keeper_ref *keeper, const char *name);
void keeper_ref_set_preloads(struct keeper_ref *keeper, enum preloads_state state);
void keeper_ref_set_work(struct keeper_ref *keeper, const char *path);
void keeper_ref_drained(struct keeper_ref *keeper, const struct drained_message *drained);

void keeper_ref_end(struct keeper_ref *keeper);
void keeper_ref_mute(struct keeper_ref *keeper); /* it is gone, so send it nothing more */
void keeper_ref_free(struct keeper_ref *keeper); /* nothing may still point to it */

/* Answers the request, if its asker is still there and has had no answer. */
void answer(struct asker *asker, struct reply_message reply, struct bytes data);
void answer_shared(struct asker *asker, struct reply_message reply, struct shared_bytes *data);
void answer_status(struct asker *asker, enum reply_status status, const char *text);

#endif
