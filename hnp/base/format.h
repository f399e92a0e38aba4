/* Lists of ranks and hosts for messages. They are returned by value, and long ones are cut
 * short. */
#ifndef MUSTER_HNP_BASE_FORMAT_H
#define MUSTER_HNP_BASE_FORMAT_H

#include "util/ranges.h"

struct label {
    char text[512];
};

struct label format_hosts(const struct strv *hosts); /* "n[1-4],login" */

/* Both sort the numbers: "0-3,8", and "ranks 0-3 of job 2 on n[1-2]". */
struct label format_numbers(struct ints *numbers);
struct label format_group(int job, struct ints *ranks, const struct strv *hosts);

#endif
