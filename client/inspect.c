#include "client/inspect.h"

#include <stdlib.h>

#include "client/client.h"
#include "client/debug.h"
#include "client/query.h"
#include "util/status.h"

static int ask(struct event_base *base, int hnp, const struct options *options, char *id)
{
    char *for_stacks[] = {"--stacks", id, options->json ? "--json" : "-v"};
    char *for_debug[] = {"--debug", "0", id}; /* MSG_DEBUG names the rank */
    struct message submit = {.type = MSG_SUBMIT, .submit = {.build = "", .cwd = "/"}};

    if (options->mode == MODE_DEBUG) {
        submit.submit.argv = (struct strv){for_debug, COUNT_OF(for_debug)};
        return client_debug(base, hnp, &submit, options->debugged);
    }
    submit.submit.argv = (struct strv){for_stacks, options->json || options->run.verbose ? 3 : 2};
    return client_run(base, hnp, options, &submit, NULL);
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
