/* The algorithms that the in-process link may use, under ssh_config's lists. */
#ifndef MUSTER_TRANSPORT_SSH_ALGORITHMS_H
#define MUSTER_TRANSPORT_SSH_ALGORITHMS_H

#include "util/strv.h"

enum algorithm_list {
    LIST_KEX,
    LIST_CIPHERS,
    LIST_MACS,
    LIST_HOST_KEYS,
    LIST_USER_KEYS,
    LIST_COUNT
};

/* The list that a keyword of ssh_config sets, or -1. */
int algorithm_list_named(const char *keyword);
const char *algorithm_list_keyword(enum algorithm_list list);

/* Adds what `setting` allows, the preferred first. It may be NULL, or start with +, - or ^. */
void algorithms_choose(enum algorithm_list list, const char *setting, struct strv *chosen);

#endif
