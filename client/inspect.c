#include "client/inspect.h"

#include "client/client.h"
#include "client/debug.h"
#include "client/query.h"
#include "transport/local/socket.h"
#include "util/alloc.h"
#include "util/status.h"

static int connect_to_keeper(const char *address, struct error *err)
{
    int fd = socket_connect(address);

    return fd < 0
               ? fail(err,
                      "this rank's run is over, or out of reach in another network namespace: %m")
               : fd;
}

int client_inspect(struct event_base *base, const struct options *options, const char *keeper)
{
    CLEANUP_FREE char *id = xstrdup(options->run.target);
    struct error err;
    int hnp = keeper ? connect_to_keeper(keeper, &err) : query_find_run(&id, &err),
        status = STATUS_REFUSED;
    struct message submit = query_from_options(options, id);

    if (hnp < 0)
        complain("%s", err.text);
    else if (options->mode == MODE_DEBUG)
        status = client_debug(base, hnp, &submit, options->debugged);
    else
        status = client_run(base, wire_open(base, hnp, hnp, NULL, NULL), options, &submit, NULL);
    return status;
}
