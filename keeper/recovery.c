#include "keeper/recovery.h"

#include <stdlib.h>
#include <unistd.h>

#include "keeper/os/signals.h"
#include "keeper/run/control.h"
#include "keeper/stdio/spool_folder.h"
#include "transport/local/socket.h"
#include "util/alloc.h"
#include "util/os/events.h"
#include "util/path.h"
#include "util/status.h"

static void signal_peer(int connection, int number)
{
    pid_t pid = socket_peer_pid(connection);

    if (pid > 0) {
        kill(pid, number);
        kill(pid, SIGCONT);
    }
}

/* Or it would wait out --reconnect. */
static void end_daemon(const char *address)
{
    int connection = address ? socket_connect(address) : -1;

    if (connection >= 0) {
        signal_peer(connection, SIGTERM);
        close(connection);
    }
}

/* Returns whether there is a spool. */
static bool read_state(const struct predecessor *self, struct spool_state *state)
{
    const struct host_remains *host = &self->request.recover.host;

    *state = (struct spool_state){.status = SPOOL_UNFINISHED};
    return spool_folder_is_own(self->run, host->name, host->spool) &&
           spool_folder_read_state(host->spool, state);
}

static void note(const struct predecessor *self, const char *text)
{
    uplink_send(self->run->uplink, &(struct message){.type = MSG_NOTE, .text = {text}});
}

static void fetch(struct predecessor *self, struct recovered_reply *reply)
{
    const struct recover_message *asked = &self->request.recover;
    struct spool_state state;
    bool has_spool = read_state(self, &state);

    self->is_fetching = true;
    self->spool = has_spool ? xstrdup(asked->host.spool) : NULL;
    reply->status = state.status == SPOOL_UNFINISHED ? STATUS_HOST_LOST : state.status;
    reply->has_work =
        asked->host.work && self->directory && directory_resume(self->directory, asked);
    bool lacks_results = asked->host.work && !reply->has_work && (state.has_results || !has_spool);

    if (asked->host.spool && !has_spool)
        note(self, "its spool is gone, so there is no further output from there, and no status");
    if (state.has_gap)
        note(self, "its disk was full for a time, so its output may not be whole");
    if (lacks_results) {
        CLEANUP_FREE char *text =
            xasprintf("what its ranks may have left in %s cannot be fetched: that is gone, or a "
                      "later run has moved it to kept/, or it is the host's own directory",
                      asked->host.work);

        note(self, text);
    }
    reply->is_incomplete = state.has_gap || lacks_results;
}

static void discard(struct predecessor *self)
{
    const struct recover_message *asked = &self->request.recover;

    if (spool_folder_is_own(self->run, asked->host.name, asked->host.spool))
        remove_tree(asked->host.spool);
    if (asked->host.work && self->directory)
        directory_discard(self->directory, asked);
}

static void finish(struct predecessor *self)
{
    const struct recover_message *asked = &self->request.recover;
    struct message reply = message_reply(MSG_RECOVER, self->request.id);

    reply.recovered.is_running = self->had_ranks && asked->kind == RECOVER_CANCEL;
    end_daemon(asked->host.link_socket);
    if (asked->kind == RECOVER_FETCH)
        fetch(self, &reply.recovered);
    if (asked->kind == RECOVER_DISCARD)
        discard(self);
    uplink_send(self->run->uplink, &reply);
    if (self->spool)
        output_pipes_replay(self->output, self->spool);
}

static void on_gone(int fd, short what, void *owner)
{
    struct predecessor *self = owner;

    (void)fd, (void)what;
    watch_close(self->exit);
    self->exit = NULL;
    finish(self);
}

void predecessor_take_request(struct predecessor *self, const struct message *request)
{
    const struct recover_message *asked = &request->recover;
    CLEANUP_FREE char *address = control_address(self->run, asked->host.name);
    int connection = socket_connect(address);
    struct spool_state state;

    message_copy(request, &self->request);
    read_state(self, &state);
    self->had_ranks = connection >= 0 && state.status == SPOOL_UNFINISHED;
    if (connection < 0) {
        finish(self);
    } else if (asked->kind == RECOVER_FETCH && self->had_ranks) {
        close(connection);
        uplink_send(self->run->uplink, &(struct message){MSG_RECOVER, request->id, .is_reply = true,
                                                         .recovered.is_running = true});
    } else {
        bool is_replaced = asked->kind >= RECOVER_SUCCEED;

        if (is_replaced)
            note(self, "ending the ranks that outlived its lost link");
        signal_peer(connection, is_replaced ? SIGNAL_REPLACED : SIGTERM);
        self->exit = watch_readable(self->run->base, connection, on_gone, self);
    }
}

void predecessor_clear(struct predecessor *self)
{
    watch_close(self->exit);
    message_release(&self->request);
    free(self->spool);
}
