#include "hnp/server/session.h"

#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "hnp/commands/command.h"
#include "hnp/run/run.h"
#include "transport/protocol/wire.h"
#include "util/alloc.h"
#include "util/hex.h"
#include "util/os/clock.h"
#include "util/status.h"
#include "util/version.h"

static const double SECONDS_TO_FLUSH = 2;

struct session {
    TAILQ_ENTRY(session) siblings;
    struct sessions *owner;
    struct wire *wire; /* NULL once the client is gone */
    bool may_submit, has_asked;
    struct options *submitted;
    struct request *request;
};

static void destroy(struct session *session)
{
    TAILQ_REMOVE(&session->owner->all, session, siblings);
    wire_close(session->wire);
    options_free(session->submitted);
    free(session);
}

void session_tell(void *client, const struct frame *frame)
{
    wire_send(((struct session *)client)->wire, frame);
}

void session_finish(void *client, int status)
{
    struct session *session = client;

    session->request = NULL;
    if (session->wire)
        wire_send_message(session->wire, 0, &(struct message){.type = MSG_EXIT, .exit = {status}});
    else
        destroy(session);
}

static void refuse(struct session *session, const char *why)
{
    CLEANUP_FREE char *line = xasprintf("muster: %s\n", why);

    wire_send(session->wire, &(struct frame){.kind = FRAME_STDERR, .data = {line, strlen(line)}});
    session_finish(session, STATUS_REFUSED);
}

enum request_kind session_kind(const struct options *options)
{
    static const enum request_kind kinds[] = {
        [MODE_RUN] = REQUEST_RUN,           [MODE_CHECK] = REQUEST_CHECK,
        [MODE_STATUS] = REQUEST_STATUS,     [MODE_CANCEL] = REQUEST_CANCEL,
        [MODE_STACKS] = REQUEST_STACKS,     [MODE_DEBUG] = REQUEST_DEBUG,
        [MODE_START] = REQUEST_START,       [MODE_STOP] = REQUEST_STOP,
        [MODE_ADD_HOST] = REQUEST_ADD_HOST, [MODE_REMOVE_HOST] = REQUEST_REMOVE_HOST,
        [MODE_TOP] = REQUEST_TOP,           [MODE_PURGE] = REQUEST_PURGE,
    };

    if (options->json && options->mode == MODE_TOP)
        return REQUEST_TOP_JSON;
    if (options->json)
        return options->mode == MODE_STATUS ? REQUEST_STATUS_JSON : REQUEST_STACKS_JSON;
    return kinds[options->mode];
}

void session_begin(struct session *session, const struct options *options)
{
    char secret[16];

    session->has_asked = true;
    if (getrandom(secret, sizeof secret, 0) != sizeof secret) {
        refuse(session, "the kernel gave no random bytes for the run's name");
        return;
    }
    CLEANUP_FREE char *hex = hex_encode(secret, sizeof secret),
                      *name = options->run.resumed ? xstrdup(options->run.resumed->name)
                                                   : xasprintf("muster-%s", hex);
    struct submission submission = {session_kind(options), &options->run, name, session};
    session->request = hnp_submit(session->owner->hnp, &submission);
    if (options->mode == MODE_PURGE)
        command_of(session->request)->purge.message =
            (struct purge_message){options->purged_folders, options->links.daemon_path};
}

static struct options *parse_submission(const struct submit_message *submit, struct error *err)
{
    struct invocation invocation = {.cwd = xstrdup(submit->cwd),
                                    .is_second = true,
                                    .rows = submit->rows,
                                    .columns = submit->columns,
                                    .can_ask = submit->can_ask};

    strv_add_all(&invocation.argv, &submit->argv);
    strv_add_all(&invocation.env, &submit->env);
    strv_add_all(&invocation.files, &submit->files);
    strv_add_all(&invocation.limits, &submit->limits);
    struct options *options = submit->files.count % 2 ? NULL : options_parse(&invocation, err);
    invocation_clear(&invocation);
    return options;
}

static struct options *options_for_query(const struct submit_message *submit)
{
    static const enum mode modes[QUERY_KIND_COUNT] = {
        [QUERY_STATUS] = MODE_STATUS,
        [QUERY_CANCEL] = MODE_CANCEL,
        [QUERY_STACKS] = MODE_STACKS,
        [QUERY_DEBUG] = MODE_DEBUG,
        [QUERY_TOP] = MODE_TOP,
        [QUERY_ADD_HOST] = MODE_ADD_HOST,
        [QUERY_REMOVE_HOST] = MODE_REMOVE_HOST,
    };
    const struct query *query = &submit->query;
    struct options *options = xcalloc(1, sizeof *options);

    options->mode = modes[query->kind];
    options->json = query->json;
    options->run.verbose = query->verbose;
    options->run.target = xstrdup(query->run ? query->run : "");
    options->run.changed_hosts = xstrdup(query->hosts ? query->hosts : "");
    options->run.skips_unreachable = query->skips_unreachable;
    options->run.can_ask = submit->can_ask;
    return options;
}

/* Any release may put a query, or ask for the status or a stop: that is how a user gets rid of a
 * cluster after an upgrade. */
static int admit(struct session *session, const struct submit_message *submit, struct error *err)
{
    error_set(err, "the request is malformed");
    session->submitted =
        submit->query.kind ? options_for_query(submit) : parse_submission(submit, err);
    enum mode mode = session->submitted ? session->submitted->mode : MODE_RUN;

    if (submit->query.kind || mode == MODE_STATUS || (mode == MODE_STOP && session->may_submit))
        return 0;
    if (strcmp(submit->build, muster_release) != 0)
        return fail(err,
                    "the cluster runs another version of muster (%s, pid %d); --stop it and "
                    "--start it again",
                    muster_release, getpid());
    if (session->submitted == NULL)
        return -1;
    if (!session->may_submit || mode == MODE_START || mode == MODE_PURGE || mode >= MODE_ATTACH ||
        mode == MODE_HELP || mode == MODE_VERSION)
        return fail(err, "that request cannot be made through this socket");
    return 0;
}

static void list_runs(struct session *session)
{
    struct message reply = message_reply(MSG_SUBMIT, 0);

    EACH (request, &session->owner->hnp->requests.all)
        if (run_of(request))
            strv_add(&reply.runs.ids, run_of(request)->id);
    wire_send_message(session->wire, 0, &reply);
    strv_clear(&reply.runs.ids);
    session_finish(session, 0);
}

static void take_request(struct session *session, const struct frame *frame)
{
    struct message message = {0};
    struct error err;

    session->has_asked = true;
    if (frame->kind != FRAME_MESSAGE || message_from_frame(frame, &message, &err) < 0 ||
        message.type != MSG_SUBMIT || message.is_reply)
        refuse(session,
               "the cluster runs another version of muster, which cannot read this request");
    else if (message.submit.query.kind == QUERY_RUNS)
        list_runs(session);
    else if (admit(session, &message.submit, &err) < 0)
        refuse(session, err.text);
    else
        session_begin(session, session->submitted);
    message_release(&message);
}

static void on_frame(void *argument, const struct frame *frame)
{
    struct session *session = argument;

    if (session->request)
        hnp_take_frame(session->request, frame);
    else if (!session->has_asked)
        take_request(session, frame);
}

static void on_closed(void *argument, const char *why)
{
    struct session *session = argument;

    (void)why;
    wire_close(session->wire);
    session->wire = NULL;
    if (session->request)
        request_lose_client(session->request);
    else
        destroy(session);
}

struct session *session_open(struct sessions *sessions, struct wire *wire, bool may_submit)
{
    static const struct wire_handler handler = {on_frame, on_closed};
    struct session *session = xcalloc(1, sizeof *session);

    session->owner = sessions;
    session->may_submit = may_submit;
    session->wire = wire;
    wire_set_handler(wire, &handler, session);
    TAILQ_INSERT_HEAD(&sessions->all, session, siblings);
    return session;
}

void sessions_init(struct sessions *sessions, struct hnp *hnp)
{
    sessions->hnp = hnp;
    TAILQ_INIT(&sessions->all);
}

void sessions_ignore_requests(struct sessions *sessions)
{
    EACH (session, &sessions->all)
        session->has_asked = true;
}

void sessions_close(struct sessions *sessions)
{
    double deadline = clock_seconds() + SECONDS_TO_FLUSH;

    EACH (session, &sessions->all) {
        wire_flush(session->wire, deadline - clock_seconds());
        destroy(session);
    }
}
