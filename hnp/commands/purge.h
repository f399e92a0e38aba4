/* --purge: has each host remove what muster keeps there, and reports what was freed and spared. */
#ifndef MUSTER_HNP_COMMANDS_PURGE_H
#define MUSTER_HNP_COMMANDS_PURGE_H

#include "hnp/run/request.h"

/* The --purge command owns it. A zeroed one has not begun. */
struct purge {
    struct purge_message message; /* borrowed from the options */
    struct host_purge *hosts;     /* one for each claim */
    int count, open_calls;
    bool has_asked_keepers;
};

/* Returns whether there is more to do. */
bool purge_advance(struct purge *purge, struct request *request, struct claims *claims);
void purge_clear(struct purge *purge);

#endif
