#include "transport/connect/setup_reader.h"

#include <stdlib.h>
#include <string.h>

#include "transport/connect/route.h"
#include "transport/ssh/client/connection.h"
#include "util/alloc.h"

struct setup_task {
    struct setup_loan loan;
    struct strv options;
    char *name, *user, *printed;
    int port;
    struct ssh_access *access;
    uint64_t group;
};

static void perform(void *argument)
{
    struct setup_task *task = argument;
    struct link_target target = {task->name, task->user, task->port, false};

    if (task->loan.setup == NULL)
        task->loan.setup = setup_create(&task->options);
    if (task->printed)
        setup_learn(task->loan.setup, &target, task->printed);
    task->access = setup_access(task->loan.setup, &target, true);

    CLEANUP_FREE char *group = setup_group(task->loan.setup, &target);
    task->group = hash_bytes(group, strlen(group));
}

static void discard(void *argument)
{
    CLEANUP_FREE struct setup_task *task = argument;

    access_release(task->access);
    setup_free(task->loan.setup);
    strv_clear(&task->options);
    free(task->name);
    free(task->user);
    free(task->printed);
}

static void done(void *owner, void *argument)
{
    struct setup_reader *reader = owner;
    struct setup_task *task = argument;

    connector_return_setup(reader->connector, task->loan);
    *reader->access = task->access;
    reader->group = task->group;
    task->loan.setup = NULL;
    task->access = NULL;
    discard(task);
    event_active(reader->done, EV_TIMEOUT, 0);
}

int setup_reader_start(struct setup_reader *reader, struct connector *connector,
                       const struct link_target *target, const char *printed,
                       struct ssh_access **access, struct event *finished, struct error *err)
{
    static const struct worker_calls calls = {perform, done, discard};
    struct setup_task task = {connector_lend_setup(connector), .name = xstrdup(target->name),
                              .user = xstrdup(target->user), .printed = xstrdup(printed),
                              .port = target->port};

    connection_prepare_library();
    route_user_options(connector->settings, &task.options);
    *reader = (struct setup_reader){.connector = connector, .done = finished, .access = access};
    reader->worker =
        worker_start(connector->base, &calls, reader, xmemdup(&task, sizeof task), err);
    return reader->worker ? 0 : -1;
}

void setup_reader_stop(struct setup_reader *reader)
{
    worker_free(reader->worker);
    reader->worker = NULL;
}
