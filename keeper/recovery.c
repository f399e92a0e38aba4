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

static int spooled_status(const struct predecessor *self)
{
    const struct host_remains *host = &self->request.recover.host;

    return spool_folder_is_own(self->run, host->name, host->spool)
               ? spool_folder_status(host->spool)
               : SPOOL_UNREADABLE;
}

static void fetch(struct predecessor *self, struct message *reply)
{
    const struct recover_message *asked = &self->request.recover;
    int status = spooled_status(self);

    self->is_fetching = true;
    self->spool = status == SPOOL_UNREADABLE ? NULL : xstrdup(asked->host.spool);
    reply->recovered.status = status < 0 ? STATUS_HOST_LOST : status;
    reply->recovered.has_work =
        asked->host.work && self->directory && directory_resume(self->directory, asked);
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

    end_daemon(asked->host.link_socket);
    if (asked->kind == RECOVER_FETCH)
        fetch(self, &reply);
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

    message_copy(request, &self->request);
    if (connection < 0) {
        finish(self);
    } else if (asked->kind == RECOVER_FETCH && spooled_status(self) < 0) {
        close(connection);
        uplink_send(self->run->uplink, &(struct message){MSG_RECOVER, request->id, .is_reply = true,
                                                         .recovered.is_running = true});
    } else {
        bool is_replaced = asked->kind >= RECOVER_SUCCEED;

        if (is_replaced)
            uplink_send(
                self->run->uplink,
                &(struct message){.type = MSG_NOTE,
                                  .text = {"ending the ranks that outlived its lost link"}});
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
