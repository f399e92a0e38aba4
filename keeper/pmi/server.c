#include "keeper/pmi/server.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

#include "keeper/pmi/engine.h"
#include "keeper/pmi/mapping.h"
#include "keeper/pmi/store.h"
#include "keeper/run/spawn_request.h"
#include "util/alloc.h"
#include "util/os/events.h"

enum {
    BACKLOG_BYTES = 2 * LIMIT_PMI_LINE, /* of requests or of replies, before we stop reading */
    PUT_BYTES_PER_BARRIER = 16 << 20,   /* bytes from one host: they must fit in a frame */
    LAST_READS = 64                     /* after a rank's exit; its child may talk for ever */
};

enum client_wait {
    WAIT_NONE,
    WAIT_BARRIER,
    WAIT_KEY,
    WAIT_HOST_KEY,
    WAIT_REPLY
};

struct pmi_client {
    struct pmi_server *server;
    struct local_rank *rank;
    struct event *readable, *writable;
    struct evbuffer *in, *out;
    struct pmi_engine *engine; /* NULL until the rank speaks, as most never do */
    enum client_wait wait;
    struct call call; /* for WAIT_REPLY */
    char *key;        /* the one it waits for */
};

struct pmi_server {
    struct local_job *job;
    struct uplink *uplink;
    struct pmi_client **clients; /* as the job's ranks; NULL unless the socket is open */
    struct pmi_store store;
    struct table host_values;
    char *mapping;
    bool mapping_known;

    struct event *batch; /* sends `entered`, `puts` and `wanted` to the HNP */
    struct ints entered;
    struct evbuffer *puts;
    struct strv wanted;

    struct call get;
    struct strv asked; /* its keys */
    size_t put_bytes;  /* since the last barrier */
};

static struct pmi_client **slot_of(struct pmi_server *server, const struct local_rank *rank)
{
    return &server->clients[rank - server->job->ranks];
}

/* The client's next request is read from the event loop, so this never recurses. */
static void answer(struct pmi_client *client, struct pmi_answer result)
{
    pmi_engine_answer(client->engine, &result);
    if (client->wait != WAIT_NONE)
        event_active(client->writable, EV_WRITE, 0);
    client->wait = WAIT_NONE;
    free(client->key);
    client->key = NULL;
}

static void answer_value(struct pmi_client *client, const char *value)
{
    answer(client, (struct pmi_answer){.ok = value != NULL, .value = value});
}

/* Answers every client whose key can now be told. */
static void answer_waiting_gets(struct pmi_server *server)
{
    for (int i = 0; i < server->job->rank_count; i++) {
        struct pmi_client *client = server->clients[i];
        const char *value;

        if (client == NULL)
            continue;
        if ((client->wait == WAIT_KEY && pmi_store_get(&server->store, client->key, &value)) ||
            (client->wait == WAIT_HOST_KEY &&
             (value = table_get(&server->host_values, client->key))))
            answer_value(client, value);
    }
}

static void on_values(void *owner, const struct message *message)
{
    struct pmi_server *server = owner;

    if (message->data.size > 0)
        pmi_store_release(&server->store, message->data, false);
    for (int i = 0; i < server->asked.count; i++)
        pmi_store_put_absent(&server->store, server->asked.items[i]);
    for (int i = 0; i < message->found.entry_count; i++)
        pmi_store_put(&server->store, message->found.entries[i].key,
                      message->found.entries[i].value);
    strv_clear(&server->asked);
    answer_waiting_gets(server);
    if (server->wanted.count > 0)
        timer_start(server->batch, 0);
}

static void send_barrier(struct pmi_server *server)
{
    struct message message = {
        .type = MSG_BARRIER,
        .from.job = server->job->spec->job,
        .barrier.ranks = server->entered,
        .data = {(char *)evbuffer_pullup(server->puts, -1), evbuffer_get_length(server->puts)},
    };

    uplink_send(server->uplink, &message);
    evbuffer_drain(server->puts, message.data.size);
    server->entered.count = 0;
}

static void on_batch(int fd, short what, void *owner)
{
    struct pmi_server *server = owner;
    struct message get = {.type = MSG_GET};

    (void)fd, (void)what;
    if (server->entered.count > 0)
        send_barrier(server);
    if (server->wanted.count == 0 || server->asked.count > 0)
        return;
    server->asked = server->wanted;
    server->wanted = (struct strv){0};
    get.from = local_rank_sender(&server->job->ranks[0]);
    get.keys.keys = server->asked;
    call(&server->get, &server->uplink->hnp, &get, NO_DEADLINE, on_values, server);
}

void pmi_server_release(struct pmi_server *server, struct bytes data, bool partial)
{
    pmi_store_release(&server->store, data, partial);
    server->put_bytes = 0;
    for (int i = 0; i < server->job->rank_count; i++)
        if (server->clients[i] && server->clients[i]->wait == WAIT_BARRIER)
            answer(server->clients[i], (struct pmi_answer){.ok = true});
}

/* What the job was given at its start, or NULL. */
static const char *given_value(struct pmi_server *server, const char *key)
{
    const struct job_message *spec = server->job->spec;

    for (int i = 0; i < spec->preput_count; i++)
        if (strcmp(spec->preput[i].key, key) == 0)
            return spec->preput[i].value;
    if (strcmp(key, PMI_MAPPING_KEY) != 0)
        return NULL;
    if (!server->mapping_known)
        server->mapping = pmi_mapping(&spec->layout, spec->size);
    server->mapping_known = true;
    return server->mapping;
}

static void get(struct pmi_client *client, const char *key)
{
    struct pmi_server *server = client->server;
    const char *value = given_value(server, key);

    if (value && strcmp(key, PMI_MAPPING_KEY) != 0)
        local_rank_note_parent(client->rank);
    if (value || pmi_store_get(&server->store, key, &value)) {
        answer_value(client, value);
        return;
    }
    client->wait = WAIT_KEY;
    client->key = xstrdup(key);
    if (!strv_has(&server->asked, key))
        strv_add_once(&server->wanted, key);
    timer_start(server->batch, 0);
}

static void get_on_host(struct pmi_client *client, const struct pmi_request *request)
{
    const char *value = table_get(&client->server->host_values, request->key);

    if (value || !request->wait) {
        answer_value(client, value);
        return;
    }
    client->wait = WAIT_HOST_KEY;
    client->key = xstrdup(request->key);
}

static bool put(struct pmi_server *server, const struct pmi_request *request)
{
    size_t key_size = strlen(request->key), value_size = strlen(request->value);

    if (key_size > PMI_KEY_MAX || value_size > PMI_VALUE_MAX ||
        server->put_bytes > PUT_BYTES_PER_BARRIER)
        return false;
    server->put_bytes += key_size + value_size + 2;
    if (request->call == PMI_PUT_HOST) {
        free(table_put(&server->host_values, request->key, xstrdup(request->value)));
        answer_waiting_gets(server);
        return true;
    }
    pmi_store_put(&server->store, request->key, request->value);
    evbuffer_add(server->puts, request->key, key_size + 1);
    evbuffer_add(server->puts, request->value, value_size + 1);
    return true;
}

static void on_reply(void *owner, const struct message *reply)
{
    struct pmi_answer result = {.ok = reply->status == REPLY_OK, .value = ""};

    if (reply->type == MSG_LOOKUP && reply->found.entry_count > 0)
        result.value = reply->found.entries[0].value;
    if (reply->type == MSG_SPAWN && reply->spawned.job)
        result = (struct pmi_answer){result.ok, reply->spawned.job, reply->spawned.sizes};
    answer(owner, result);
}

/* Publish, lookup, unpublish and spawn are the HNP's to answer. */
static void ask_hnp(struct pmi_client *client, const struct pmi_request *request)
{
    struct entry entry = {.key = request->key, .value = request->value};
    struct message message = {.type = request->call == PMI_LOOKUP ? MSG_LOOKUP : MSG_UNPUBLISH,
                              .keys.keys = {(char *[]){(char *)request->key, NULL}, 1}};

    if (request->call == PMI_PUBLISH)
        message = (struct message){.type = MSG_PUBLISH, .publish = {&entry, 1, false}};
    else if (request->call == PMI_SPAWN)
        message = spawn_request_complete(
            client->rank, (struct message){.type = MSG_SPAWN, .spawn = request->spawn});
    message.from = local_rank_sender(client->rank);
    client->wait = WAIT_REPLY;
    call(&client->call, &client->server->uplink->hnp, &message, NO_DEADLINE, on_reply, client);
    message_release(&message);
}

static void handle_request(struct pmi_client *client, const struct pmi_request *request)
{
    struct pmi_server *server = client->server;
    int job = server->job->spec->job, rank = client->rank->plan->rank;

    switch (request->call) {
    case PMI_CONNECT:
    case PMI_FINALIZE:
        if (server->job->run->spec->survives)
            local_rank_abort(client->rank, "--with-ft needs Open MPI 5: MPICH and Intel MPI cannot "
                                           "outlive a rank; try --max-restarts");
        run_files_note_pmi(server->job->run->files, job);
        local_rank_report(client->rank,
                          request->call == PMI_CONNECT ? RANK_CONNECTED : RANK_FINALIZED);
        answer(client, (struct pmi_answer){.ok = true});
        break;
    case PMI_PUT:
    case PMI_PUT_HOST:
        answer(client, (struct pmi_answer){.ok = put(server, request)});
        break;
    case PMI_GET:
        get(client, request->key);
        break;
    case PMI_GET_HOST:
        get_on_host(client, request);
        break;
    case PMI_BARRIER:
        client->wait = WAIT_BARRIER;
        *APPEND(server->entered.items, server->entered.count) = rank;
        timer_start(server->batch, 0);
        break;
    case PMI_ABORT:
        local_rank_send(client->rank, (struct message){.type = MSG_ABORT,
                                                       .abort = {request->code, request->value,
                                                                 false, client->rank->killed}});
        break;
    default:
        ask_hnp(client, request);
    }
}

static void close_client(struct pmi_client *client)
{
    call_cancel(&client->call);
    if (client->engine) {
        pmi_engine_free(client->engine);
        evbuffer_free(client->out);
    }
    *slot_of(client->server, client->rank) = NULL;
    evbuffer_free(client->in);
    event_free(client->writable);
    watch_close(client->readable);
    free(client->key);
    free(client);
}

static void start_engine(struct pmi_client *client)
{
    const struct job_message *spec = client->server->job->spec;
    const struct plan_rank *plan = client->rank->plan;
    struct pmi_identity identity = {spec->name,    plan->rank,     spec->size,
                                    plan->program, spec->universe, spec->spawned};

    client->out = must_have(evbuffer_new());
    client->engine = pmi_engine_create(&identity, client->out);
}

/* Serves what has been read, and writes what it can. Returns whether the client is still there. */
static bool serve(struct pmi_client *client)
{
    enum pmi_step step = PMI_SERVED;
    struct pmi_request request;
    struct error err;

    if (client->engine == NULL)
        start_engine(client);
    while (step != PMI_WAITING && evbuffer_get_length(client->out) < BACKLOG_BYTES) {
        step = pmi_engine_next(client->engine, client->in, &request, &err);
        if (step == PMI_REQUESTED)
            handle_request(client, &request);
        if (step == PMI_GARBAGE) {
            local_rank_abort(client->rank, err.text);
            close_client(client);
            return false;
        }
    }
    if (evbuffer_get_length(client->out) > 0 &&
        evbuffer_write(client->out, event_get_fd(client->writable)) < 0 && errno != EAGAIN)
        evbuffer_drain(client->out, evbuffer_get_length(client->out)); /* nobody is listening */
    if (step != PMI_WAITING || evbuffer_get_length(client->out) > 0)
        event_add(client->writable, NULL);
    if (evbuffer_get_length(client->in) < BACKLOG_BYTES)
        event_add(client->readable, NULL);
    else
        event_del(client->readable);
    return true;
}

static int read_more(struct pmi_client *client)
{
    return evbuffer_read(client->in, event_get_fd(client->readable), -1);
}

static void on_ready(int fd, short what, void *owner)
{
    int size = what & EV_READ ? read_more(owner) : 1;

    (void)fd;
    if (size > 0)
        serve(owner);
    else if (size == 0 || errno != EAGAIN)
        close_client(owner);
}

void pmi_server_attach(struct pmi_server *server, struct local_rank *rank, int fd)
{
    struct event_base *base = server->job->run->base;
    struct pmi_client *client = xmalloc(sizeof *client);

    fcntl(fd, F_SETFL, O_NONBLOCK);
    *client = (struct pmi_client){
        .server = server,
        .rank = rank,
        .readable = watch_readable(base, fd, on_ready, client),
        .writable = watch_writable(base, fd, on_ready, client),
        .in = must_have(evbuffer_new()),
    };
    if (*slot_of(server, rank)) /* the rank's script has gone on to its next program */
        close_client(*slot_of(server, rank));
    *slot_of(server, rank) = client;
}

void pmi_server_finish_rank(struct pmi_server *server, struct local_rank *rank)
{
    struct pmi_client *client = *slot_of(server, rank);
    bool is_open = client != NULL;

    for (int i = 0; i < LAST_READS && is_open && read_more(client) > 0; i++)
        is_open = serve(client);
    if (is_open)
        close_client(client);
    if (server->entered.count > 0)
        send_barrier(server);
}

struct pmi_server *pmi_server_create(struct local_job *job)
{
    struct pmi_server *server = xmalloc(sizeof *server);

    *server = (struct pmi_server){
        .job = job,
        .uplink = job->run->uplink,
        .clients = xcalloc((size_t)job->rank_count, sizeof(struct pmi_client *)),
        .batch = timer_new(job->run->base, on_batch, server),
        .puts = must_have(evbuffer_new()),
    };
    return server;
}

void pmi_server_free(struct pmi_server *server)
{
    if (server == NULL)
        return;
    call_cancel(&server->get);
    pmi_store_clear(&server->store);
    table_clear(&server->host_values, free);
    strv_clear(&server->wanted);
    strv_clear(&server->asked);
    evbuffer_free(server->puts);
    event_free(server->batch);
    free(server->entered.items);
    free(server->mapping);
    free(server->clients);
    free(server);
}
