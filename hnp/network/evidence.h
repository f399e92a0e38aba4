/* Puts the results of probes into words, with one sentence for all that share an interface's name
 * and a result. */
#ifndef MUSTER_HNP_NETWORK_EVIDENCE_H
#define MUSTER_HNP_NETWORK_EVIDENCE_H

#include <stdio.h>

#include "hnp/network/cliques.h"

/* A line for each kind of failure and of success; a dozen at most. */
void evidence_print(FILE *out, const char *indent, const struct probe_list *probes);

/* The commonest failure at an address that `is_usable` passes, or NULL. The caller frees it. */
char *evidence_of_obstacle(const struct probe_list *probes, interface_test *is_usable,
                           const void *owner);

#endif
