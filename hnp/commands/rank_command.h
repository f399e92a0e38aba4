/* What a rank asks through $MUSTER_COMMAND: the status of its own run, or a change of that run's
 * hosts. */
#ifndef MUSTER_HNP_COMMANDS_RANK_COMMAND_H
#define MUSTER_HNP_COMMANDS_RANK_COMMAND_H

#include "hnp/exchange/exchange.h"

/* Those that wait for a login. The list owns them. */
TAILQ_HEAD(rank_commands, rank_command);

void rank_command_take(struct rank_commands *list, struct run *run, const struct exchange *exchange,
                       struct asker asker, const struct query *query);
void rank_commands_advance(struct rank_commands *list);
void rank_commands_drop_keeper(struct rank_commands *list, const struct keeper_ref *keeper);

#endif
