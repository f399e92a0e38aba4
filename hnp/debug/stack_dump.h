/* --stacks and --get-stack-traces: asks all of a run's hosts at once, and prints what they say. */
#ifndef MUSTER_HNP_DEBUG_STACK_DUMP_H
#define MUSTER_HNP_DEBUG_STACK_DUMP_H

#include "hnp/run/run.h"

/* Those under way: at most one for each asker. */
TAILQ_HEAD(stack_dumps, stack_dump);

/* The asker is a command, which gets them on stdout, or the run itself, on stderr. */
void stack_dump_begin(struct stack_dumps *dumps, struct request *asker, struct run *run);
bool stack_dump_is_open(const struct stack_dumps *dumps, const struct request *asker);

/* Returns false once the asker's has been printed, or if it has none. */
bool stack_dump_advance(struct stack_dumps *dumps, struct request *asker);
void stack_dump_drop(struct stack_dumps *dumps, const struct request *asker);

#endif
