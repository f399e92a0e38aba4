/* --stacks and --get-stack-traces: asks all of a run's hosts for their ranks' stacks, and prints
 * them. */
#ifndef MUSTER_HNP_DEBUG_STACK_DUMP_H
#define MUSTER_HNP_DEBUG_STACK_DUMP_H

#include "hnp/run/run.h"

/* Owns the dumps that are under way: at most one for each asking request. */
TAILQ_HEAD(stack_dumps, stack_dump);

/* `asker` is a --stacks command, which gets the stacks on stdout, or `run` itself, on stderr. */
void stack_dump_begin(struct stack_dumps *dumps, struct request *asker, struct run *run);
bool stack_dump_is_open(const struct stack_dumps *dumps, const struct request *asker);

/* Prints the asker's dump when it is complete. Returns whether the asker still waits for one. */
bool stack_dump_advance(struct stack_dumps *dumps, struct request *asker);
void stack_dump_drop(struct stack_dumps *dumps, const struct request *asker);

#endif
