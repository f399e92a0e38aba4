/* A request that starts no rank: --check, --status, and a standing cluster's own commands. */
#ifndef MUSTER_HNP_COMMANDS_COMMAND_H
#define MUSTER_HNP_COMMANDS_COMMAND_H

#include "hnp/commands/check.h"
#include "hnp/commands/pool_change.h"
#include "hnp/commands/purge.h"
#include "hnp/debug/debug_relay.h"
#include "hnp/debug/stack_dump.h"
#include "hnp/debug/top.h"
#include "hnp/run/request.h"

struct command {
    struct request request;
    bool begun;
    struct claims claims;
    struct check check;
    struct purge purge;
    struct pool_change change;
    struct debug_relay debug;
    struct top top;
};

struct command *command_create(struct requests *list, const struct submission *submission);
void command_finish(struct command *command); /* and frees it */

struct command *command_of(struct request *request); /* which must not be a run */

/* For --check, --purge, --start, --add-host and --remove-host. Returns whether there is more to do.
 */
bool command_advance(struct command *command);

bool command_cancel(struct command *command); /* returns true until the cancelled run is over */

bool command_dump_stacks(struct command *command, struct stack_dumps *dumps);

#endif
