#include "keeper/pmi/port.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/os/events.h"
#include "util/os/loopback.h"

#define GREETING "cmd=initack pmiid="

struct pmi_port {
    struct local_job *job;
    struct pmi_server *server;
    struct event *listener;
    int number;
    int first_id; /* as unguessable as the run's name */
};

static struct local_rank *read_greeting(const struct pmi_port *self, int fd)
{
    char line[128] = "";
    int id;
    if (recv(fd, line, sizeof line - 1, MSG_DONTWAIT) <= 0 || !starts_with(line, GREETING))
        return NULL;
    char *number = line + strlen(GREETING);
    number[strcspn(number, " \n")] = '\0';
    if (!parse_int(number, self->first_id, self->first_id + self->job->rank_count - 1, &id))
        return NULL;
    struct local_rank *rank = &self->job->ranks[id - self->first_id];
    return rank->state == RANK_EXITED ? NULL : rank;
}

static void give_up(struct pmi_port *self)
{
    struct error err;
    local_run_explain_descriptors(self->job->run, &err);
    local_rank_abort(&self->job->ranks[0], err.text);
    event_del(self->listener);
}

static void on_connection(int listener, short what, void *owner)
{
    struct pmi_port *self = owner;
    int fd = loopback_accept(listener, NULL, NULL);
    (void)what;
    if (fd < 0) {
        if (errno == EMFILE)
            give_up(self);
        return;
    }
    struct local_rank *rank = read_greeting(self, fd);
    if (rank && dprintf(fd, "cmd=initack\ncmd=set size=%d\ncmd=set rank=%d\ncmd=set debug=0\n",
                        self->job->spec->size, rank->plan->rank) > 0)
        pmi_server_attach(self->server, rank, fd);
    else
        close(fd);
}

struct pmi_port *pmi_port_open(struct local_job *job, struct pmi_server *server, struct error *err)
{
    const char *name = job->run->spec->name;
    int number, fd = loopback_listen(&number);
    if (fd < 0) {
        error_set(err, "cannot listen on 127.0.0.1 for --pmi-port: %m");
        return NULL;
    }
    struct pmi_port *self = xmalloc(sizeof *self);
    *self = (struct pmi_port){job, server, watch_readable(job->run->base, fd, on_connection, self),
                              number, (int)(hash_bytes(name, strlen(name)) % (INT_MAX / 2))};
    return self;
}

void pmi_port_add_variables(const struct pmi_port *self, const struct local_rank *rank,
                            struct strv *env)
{
    strv_take(env, xasprintf("PMI_PORT=127.0.0.1:%d", self->number));
    strv_take(env, xasprintf("PMI_ID=%d", self->first_id + (int)(rank - self->job->ranks)));
}

void pmi_port_close(struct pmi_port *self)
{
    if (self)
        watch_close(self->listener);
    free(self);
}
