/* What a client has asked the HNP for, whether a run or a command such as --check, and how it ends:
 * the first failure's status and message, the killing that follows, and its keepers' clean-up.
 * Each kind of request has a struct that begins with this one. */
#ifndef MUSTER_HNP_RUN_REQUEST_H
#define MUSTER_HNP_RUN_REQUEST_H

#include "hnp/hosts/claims.h"
#include "hnp/keepers/keeper_ref.h"

enum request_kind {
    REQUEST_RUN,
    REQUEST_CHECK,
    REQUEST_START,
    REQUEST_ADD_HOST,
    REQUEST_REMOVE_HOST,
    /* From here on they are about the HNP and its runs, and are served also while it starts or
     * stops. */
    REQUEST_STATUS,
    REQUEST_STATUS_JSON,
    REQUEST_CANCEL,
    REQUEST_STACKS,
    REQUEST_STACKS_JSON,
    REQUEST_DEBUG,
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
    bool has_redialled; /* the hosts that did not confirm the kill */

    bool stopped, stop_confirmed; /* by Ctrl-Z */
    double stopped_at;

    bool closing; /* its work is over, and its keepers are cleaning up */
    double close_notice_at, close_check_at;
    bool is_collecting; /* results are on their way, so a long wait is no news */
};

/* In the order they came. */
struct requests {
    struct registry *registry;
    TAILQ_HEAD(, request) all;
    int last_id;
};

void requests_init(struct requests *list, struct registry *registry);
void request_init(struct request *request, struct requests *list,
                  const struct submission *submission);

/* Tells the client the status. The caller then frees the struct that holds the request. */
void request_finish(struct request *request);

/* Signals, stdin and credit from the client; and its loss, which ends the request. */
void request_take_frame(struct request *request, const struct frame *frame);
void request_lose_client(struct request *request);

/* Only the first failure sets the status. This alone ends nothing. */
void request_set_status(struct request *request, int status);

/* Ends the request. A failure that comes while it is being killed is not mentioned. */
void request_fail(struct request *request, int status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

void request_forget_failure(struct request *request); /* once it is reported, and no rank is left */

/* After the first, a failure that the second reports is taken for the cause of the earlier one, and
 * gives the status and the message. */
void request_revise_failure(struct request *request, int status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Both end it on the user's word, whether or not its output is read. A second signal kills at once.
 */
void request_abandon(struct request *request, int status);
void request_interrupt(struct request *request, int signal);

/* Once: if a link that has not confirmed the kill can log in again, allows time for that. */
bool request_redial(struct request *request);

void request_close(struct request *request);
bool request_close_is_late(struct request *request); /* true once a second while it lasts */

/* Tells the client what has come due. With `last`, a failure is held back no longer. */
void request_report(struct request *request, bool last);

#endif
