/* Names for ranks and hosts in messages, returned by value and kept short however many there are.
 */
#ifndef MUSTER_HNP_CORE_PHRASE_H
#define MUSTER_HNP_CORE_PHRASE_H

#include "hnp/core/state.h"

struct phrase {
    char text[512];
};

struct phrase phrase_rank(const struct job *job, int rank); /* "rank 1 of job 2 on n2" */

/* Both sort the numbers. */
struct phrase phrase_numbers(struct ints *numbers); /* "0-3,8" */
struct phrase phrase_group(int job, struct ints *ranks,
                           const struct strv *hosts); /* "ranks 0-3 on n[1-2]" */

/* phrase_group() for ranks of a job that is still there. */
struct phrase phrase_ranks(const struct job *job, struct ints *ranks);
struct phrase phrase_hosts(const struct strv *hosts); /* "n[1-4],login" */

#endif
