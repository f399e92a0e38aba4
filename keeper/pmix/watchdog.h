/* Ends a keeper whose libpmix is stuck, with SIGALRM. The daemon then cleans up and says why. */
#ifndef MUSTER_KEEPER_PMIX_WATCHDOG_H
#define MUSTER_KEEPER_PMIX_WATCHDOG_H

#include <event2/event.h>

#include "keeper/pmix/library.h"

/* Periodically gives libpmix's thread an empty task, to detect a hang even while the keeper makes
 * no call into libpmix. The watchdog is never freed. */
struct watchdog *watchdog_start(struct event_base *base, const struct pmix_library *library);

/* Blocks for up to two seconds, and returns whether libpmix's thread has completed such a task. */
bool watchdog_gets_answer(struct watchdog *self);

#endif
