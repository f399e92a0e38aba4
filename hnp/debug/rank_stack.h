/* What --stacks has learnt of one rank, and its two printed forms. */
#ifndef MUSTER_HNP_DEBUG_RANK_STACK_H
#define MUSTER_HNP_DEBUG_RANK_STACK_H

#include <stdio.h>

#include "transport/protocol/message.h"

/* The struct owns nothing that it points to. */
struct rank_stack {
    struct sender who;
    const char *host;
    const char *problem;                 /* why `process` is NULL */
    const struct stack_process *process; /* its frame indexes are checked against `frames` */
    const struct stack_frame *frames;
};

/* Merges equal stacks, and prints the rarest first. Unless `is_whole`, shows one thread of each
 * rank, and folds the frames within MPI and glibc. */
void rank_stacks_print(FILE *out, const struct rank_stack *ranks, int count, bool is_whole);
void rank_stacks_print_json(FILE *out, const struct rank_stack *ranks, int count, const char *id);

char *rank_stack_line(const struct rank_stack *rank, bool is_whole); /* the caller frees it */

#endif
