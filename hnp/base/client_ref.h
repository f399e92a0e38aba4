/* The user's end of a request, as the HNP sees it: what it is told, and how far behind it is. */
#ifndef MUSTER_HNP_BASE_CLIENT_REF_H
#define MUSTER_HNP_BASE_CLIENT_REF_H

#include "cli/run_spec.h"
#include "hnp/base/context.h"
#include "hnp/base/repeats.h"
#include "transport/protocol/stream.h"
#include "util/alloc.h"
#include "util/table.h"

enum rewind_state {
    REWIND_UNASKED,
    REWIND_ASKED,
    REWIND_DONE,
    REWIND_REFUSED,
};

struct client_ref {
    struct context *context;
    void *handle; /* for struct hnp_io */
    struct peer peer;
    struct stream stdio[FRAME_MESSAGE]; /* by their kind */
    bool lost;                          /* it is told nothing more */
    bool drops_output;        /* output that it has no room for is dropped, not waited for */
    bool is_awaited;          /* the HNP has more for its stdout */
    enum rewind_state rewind; /* of its stdin */
    bool might_ship;          /* it has not asked for that */
    struct repeats repeats;
    bool repeats_help, folds_stderr;
    struct table said; /* what client_is_news() has been asked */
    bool shows_progress;
    double progress_at; /* when the progress line may change again */

    /* A login's questions go to the user one at a time. */
    bool can_ask;
    int question; /* the id of the one that is out; 0 for none */
    struct call asking;
    bool has_answer;
    char *answer; /* NULL if the user declined */
    double asked_at, typing_seconds;
};

/* Call it first, once the struct is in its place. `handle` sees the packets of its stdio. */
void client_connect(struct client_ref *client, stream_handler *handle, void *owner);

/* Closes `text`, writes it to the client's stream, and frees it. */
void client_print(struct client_ref *client, enum frame_kind stream, struct text *text);

/* One line on the client's stderr, behind "muster: ". */
void client_say(struct client_ref *client, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* True only the first time for each `key`: for what a request is told once. */
bool client_is_news(struct client_ref *client, const char *key);

void client_log(struct client_ref *client, const struct log_message *log);
/* From the first call on, an Open MPI warning in the ranks' stderr is passed on only once. */
void client_expect_help(struct client_ref *client, const struct output_options *options);
void client_tell_output(struct client_ref *client, const struct packet *output);

void client_ask(struct client_ref *client, int id, const struct ask_message *question);
void client_end_question(struct client_ref *client); /* wipes the answer; safe to repeat */

/* Whether a progress line may be shown: from `first` on, and not too soon after the last. */
bool client_progress_is_due(struct client_ref *client, double first);
void client_show_progress(struct client_ref *client, const char *text); /* "" removes it */

long client_unwritten(const struct client_ref *client, enum frame_kind kind); /* bytes of output */
bool client_is_behind(const struct client_ref *client, enum frame_kind stream);
/* Whether its stdout has room. If not, the HNP is advanced again when it has. */
bool client_await_room(struct client_ref *client);
void client_note_room(struct client_ref *client); /* it has given credit */

/* For a restart: has the client go back to the start of its stdin. Call it until that is done or
 * refused; the user is told of a refusal. */
enum rewind_state client_rewind_stdin(struct client_ref *client);
void client_take_rewind(struct client_ref *client, const struct packet *answer);

void client_finish(struct client_ref *client, int status); /* the last call */

#endif
