#include "client/inspect.h"

#include "client/client.h"
#include "client/debug.h"
#include "client/query.h"
#include "util/alloc.h"
#include "util/status.h"

int client_inspect(struct event_base *base, const struct options *options)
{
    enum query_kind kind = options->mode == MODE_DEBUG ? QUERY_DEBUG : QUERY_STACKS;
    CLEANUP_FREE char *id = xstrdup(options->run.target);
    struct error err;
    int hnp = query_find_run(&id, &err), status = STATUS_REFUSED;
    struct message submit =
        query_message((struct query){kind, id, options->json, options->run.verbose});

    if (hnp < 0)
        complain("%s", err.text);
    else if (kind == QUERY_DEBUG)
        status = client_debug(base, hnp, &submit, options->debugged);
    else
        status = client_run(base, hnp, options, &submit, NULL);
    return status;
}
