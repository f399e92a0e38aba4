/* --stall-timeout: fails a run whose ranks have long written nothing, once it has shown their
 * stacks. Unlike --timeout this is a failure of the job, which may then start again. */
#ifndef MUSTER_HNP_DEBUG_STALL_H
#define MUSTER_HNP_DEBUG_STALL_H

#include "hnp/debug/stack_dump.h"
#include "hnp/exchange/exchange.h"

void stall_check(struct run *run, struct stack_dumps *dumps,
                 const struct exchange *exchange); /* in every turn */

#endif
