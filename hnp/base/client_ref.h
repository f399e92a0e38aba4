/* The HNP's handle on a client, the muster command that the user typed: sends it output, messages
 * and questions, and tracks how much output it has yet to write. Its request owns it. */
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
    bool lost;                          /* it has disconnected, so nothing is sent */
    bool drops_output;                  /* drop output that it has no room for */
    bool is_awaited;                    /* a display waits for room on its stdout */
    enum rewind_state rewind;           /* of its stdin */
    bool cannot_rewind;                 /* it has said so unasked */
    bool might_ship;                    /* --ship was not given, and may be advised */
    struct repeats repeats;
    bool repeats_help, folds_stderr;
    struct table said; /* the keys that client_is_news() has seen */
    bool shows_progress;
    double progress_at; /* when the progress line may change again */

    /* A login's questions go to the user one at a time. */
    bool can_ask;
    int question; /* the id of the pending question; 0 for none */
    struct call asking;
    bool has_answer;
    char *answer; /* NULL if the user declined */
    double asked_at, typing_seconds;
};

/* Opens the client's stdio streams, whose packets go to `handle`. Call this first, once the struct
 * has its final address. */
void client_connect(struct client_ref *client, stream_handler *handle, void *owner);

/* Closes `text`, writes it to the client's stream, and frees it. */
void client_print(struct client_ref *client, enum frame_kind stream, struct text *text);

/* Prints "muster: " and the message as one line on the client's stderr. */
void client_say(struct client_ref *client, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Returns true only the first time for each `key`, so that a notice is printed once. */
bool client_is_news(struct client_ref *client, const char *key);

void client_log(struct client_ref *client, const struct log_message *log);
/* Call when a rank turns out to use MPI. From then on, repeated Open MPI warnings are folded. */
void client_expect_help(struct client_ref *client, const struct output_options *options);
void client_tell_output(struct client_ref *client, const struct packet *output);

void client_ask(struct client_ref *client, int id, const struct ask_message *question);
void client_end_question(struct client_ref *client); /* wipes the answer; safe to repeat */

/* Whether a progress line may be shown: the time `first` has come, and none was shown just now. */
bool client_progress_is_due(struct client_ref *client, double first);
void client_show_progress(struct client_ref *client, const char *text); /* "" removes it */

long client_unwritten(const struct client_ref *client, enum frame_kind kind); /* bytes of output */
bool client_is_behind(const struct client_ref *client, enum frame_kind stream);
/* Whether the client's stdout has room. If not, hnp_advance() is called again when it has. */
bool client_await_room(struct client_ref *client);
void client_note_room(struct client_ref *client); /* call when the client has given credit */

/* For a restart: asks the client to go back to the start of its stdin. Call again until the result
 * is REWIND_DONE or REWIND_REFUSED. The user is told of a refusal. */
enum rewind_state client_rewind_stdin(struct client_ref *client);
void client_take_rewind(struct client_ref *client, const struct packet *answer);

/* Sends the exit status, and frees all. */
void client_finish(struct client_ref *client, int status);

#endif
