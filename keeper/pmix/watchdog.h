/* Ends a keeper whose libpmix is stuck, with SIGALRM. The daemon then cleans up and says why. */
#ifndef MUSTER_KEEPER_PMIX_WATCHDOG_H
#define MUSTER_KEEPER_PMIX_WATCHDOG_H

#include <event2/event.h>

#include "keeper/pmix/library.h"

/* Has libpmix's thread do an empty task now and then, since ranks would wait for a stuck one even
 * while the keeper makes no call. It lasts as long as the process. */
struct watchdog *watchdog_start(struct event_base *base, const struct pmix_library *library);

/* Whether libpmix's thread does such a task within a few seconds. */
bool watchdog_gets_answer(struct watchdog *self);

#endif
