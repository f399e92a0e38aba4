/* What a keeper does on the HNP's word, while it has a run. */
#ifndef MUSTER_DAEMON_ORDERS_H
#define MUSTER_DAEMON_ORDERS_H

#include "daemon/keeper.h"

/* May keep the decoded message, and then leaves an empty one in its place. */
void orders_obey(struct keeper *keeper, struct message *message);

#endif
