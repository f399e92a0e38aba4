#include "client/inspect.h"

#include <stdlib.h>

#include "client/client.h"
#include "client/debug.h"
#include "client/query.h"
#include "util/status.h"

static int ask(struct event_base *base, int hnp, const struct options *options, const char *id)
{
    enum query_kind kind = options->mode == MODE_DEBUG ? QUERY_DEBUG : QUERY_STACKS;
    struct message submit =
        query_message((struct query){kind, id, options->json, options->run.verbose});

    return kind == QUERY_DEBUG ? client_debug(base, hnp, &submit, options->debugged)
                               : client_run(base, hnp, options, &submit, NULL);
}

int client_inspect(struct event_base *base, const struct options *options)
{
    char *id = xstrdup(options->run.target);
    struct error err;
    int hnp = query_find_run(&id, &err), status = STATUS_REFUSED;

    if (hnp < 0)
        complain("%s", err.text);
    else
        status = ask(base, hnp, options, id);
    free(id);
    return status;
}
