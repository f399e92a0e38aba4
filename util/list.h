/* Loops over sys/queue.h's tail queues. */
#ifndef MUSTER_UTIL_LIST_H
#define MUSTER_UTIL_LIST_H

#include <stdbool.h>
#include <sys/queue.h>

/* Declares `item` and walks a TAILQ linked by `member`. The loop may remove the current item. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is declared here */
#define EACH_BY(member, item, list)                                                                \
    for (__typeof__(*TAILQ_FIRST(list)) *item = TAILQ_FIRST(list), *item##_next;                   \
         (item) && (item##_next = TAILQ_NEXT(item, member), true); (item) = item##_next)
/* NOLINTEND(bugprone-macro-parentheses) */
#define EACH(item, list) EACH_BY (siblings, item, list)

#endif
