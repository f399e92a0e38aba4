/* The ssh algorithms that libssh2 may use, within the lists that ssh_config gives. */
#ifndef MUSTER_TRANSPORT_SSH_CONFIG_ALGORITHMS_H
#define MUSTER_TRANSPORT_SSH_CONFIG_ALGORITHMS_H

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

/* OpenSSH's default ciphers with the quickest first, for its client. NULL if ssh's order is the
 * best for this machine, or unless `setting` is that default as `ssh -G` prints it: ssh may have a
 * list from a file that muster does not read. */
const char *algorithms_ciphers_for_openssh(const char *setting);

#endif
