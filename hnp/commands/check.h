/* --check: asks each host what a run would find there, and reports what would go wrong. */
#ifndef MUSTER_HNP_COMMANDS_CHECK_H
#define MUSTER_HNP_COMMANDS_CHECK_H

#include "hnp/files/sources.h"
#include "hnp/network/search.h"
#include "hnp/run/request.h"

/* The --check command owns it. A zeroed check has not begun. */
struct check {
    bool has_asked;
    int open_calls;
    struct claims head;   /* this machine, for comparison, unless it is among the hosts */
    struct table replies; /* a host's name to the message that it has replied with */
    struct run_network network;
    struct network_search search;
    struct sources *sources; /* of the files that a run would send, if any */
};

/* Returns whether there is more to do. */
bool check_advance(struct check *check, struct request *request, struct claims *claims);
void check_clear(struct check *check);

#endif
