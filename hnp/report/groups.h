/* Hosts grouped by a text that they have in common, in the order first seen. Zeroed is empty. */
#ifndef MUSTER_HNP_REPORT_GROUPS_H
#define MUSTER_HNP_REPORT_GROUPS_H

#include <stdio.h>

#include "util/strv.h"
#include "util/table.h"

struct groups {
    struct strv keys;
    struct table hosts; /* key to a strv */
};

void group_add(struct groups *groups, const char *key, const char *host);
void group_take(struct groups *groups, char *key, const char *host); /* also frees `key` */
void groups_print(FILE *out, const char *indent, const struct groups *groups); /* "n[1-3]: key" */
void groups_clear(struct groups *groups);

#endif
