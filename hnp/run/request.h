/* What a client has asked the HNP for, whether a run or a command such as --check, and how it ends:
 * the first failure's status and message, the killing that follows, and its keepers' clean-up.
 * Each kind of request has a struct that begins with this one. */
#ifndef MUSTER_HNP_RUN_REQUEST_H
#define MUSTER_HNP_RUN_REQUEST_H

#include "hnp/hosts/claims.h"
#include "hnp/keepers/keeper_ref.h"
#include "hnp/network/prober.h"

enum request_kind {
    REQUEST_RUN,
    REQUEST_CHECK,
    REQUEST_PURGE,
    REQUEST_START,
    REQUEST_ADD_HOST,
    REQUEST_REMOVE_HOST,
    /* The kinds below need no hosts, and are served even while a cluster starts or stops. */
    REQUEST_STATUS,
    REQUEST_STATUS_JSON,
    REQUEST_CANCEL,
    REQUEST_STACKS,
    REQUEST_STACKS_JSON,
    REQUEST_DEBUG,
    REQUEST_TOP,
    REQUEST_TOP_JSON,
    REQUEST_STOP,
};

struct submission {
    enum request_kind kind;
    const struct run_spec *spec; /* borrowed until the request finishes */
    const char *name;            /* fresh and unguessable */
    void *client;
};

struct request {
    TAILQ_ENTRY(request) siblings;
    struct requests *list;
    struct context *context;
    enum request_kind kind;
    const struct run_spec *spec;
    int id;
    double since;
    struct client_ref client;
    struct keeper_set keepers;

    int status;
    bool failed, killed, interrupted;
    int interruptions;     /* by signals */
    char *failure_text;    /* held back for a moment, so that it follows the output */
    bool may_be_secondary; /* the failure may follow from a death that we have yet to hear of */
    double report_at, give_up_at;
    bool has_reconnected; /* request_reconnect() has been tried */

    bool stopped, stop_confirmed; /* by Ctrl-Z */
    double stopped_at;

    bool closing; /* its work is over, and its keepers are cleaning up */
    double close_notice_at, close_check_at;
    bool is_collecting; /* results are being collected, which explains a long wait */
};

/* All open requests, oldest first. */
struct requests {
    struct registry *registry;
    TAILQ_HEAD(, request) all;
    int last_id;
    struct prober prober;
};

void requests_init(struct requests *list, struct registry *registry);
void request_init(struct request *request, struct requests *list,
                  const struct submission *submission);

/* Tells the client the status. The caller then frees the struct that holds the request. */
void request_finish(struct request *request);

/* Events from the client: a frame (a signal, stdin or credit), and its loss, which ends the
 * request. */
void request_take_frame(struct request *request, const struct frame *frame);
void request_lose_client(struct request *request);

/* Only the first failure sets the status. This alone ends nothing. */
void request_set_status(struct request *request, int status);

/* Ends the request. A failure that comes while it is being killed is not mentioned. */
void request_fail(struct request *request, int status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

void request_kill(struct request *request); /* ends its ranks with the grace, as no failure */
void request_forget_failure(struct request *request); /* for a restart; no rank may be left */

/* If `may_be_secondary` is set, takes this failure for the cause of the earlier one, and replaces
 * the status and the message. Otherwise does nothing. */
void request_revise_failure(struct request *request, int status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Both kill the ranks, and stop waiting for the client to read. A second signal skips the grace. */
void request_abandon(struct request *request, int status);
void request_interrupt(struct request *request, int signal);

/* Under --reconnect, reconnects the links that have not confirmed the kill, and extends
 * `give_up_at`. Returns whether it did so, which happens at most once for each kill. */
bool request_reconnect(struct request *request);

void request_close(struct request *request);
bool request_close_is_late(struct request *request); /* true once a second while `closing` */

/* After a failure that is not the user's doing, names the secrets that ranks may have missed. */
void request_report_secrets(struct request *request);

/* Sends the client the notices that are due. With `last`, a failure's message is sent at once. */
void request_report(struct request *request, bool last);

#endif
