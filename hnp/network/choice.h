/* Chooses the network interfaces that a host's ranks are to use: those of --iface, or the tunnel of
 * --network ssh. By default, on a host with an interface that cannot work, it chooses all that
 * can. */
#ifndef MUSTER_HNP_NETWORK_CHOICE_H
#define MUSTER_HNP_NETWORK_CHOICE_H

#include "cli/run_spec.h"
#include "hnp/network/interface_filter.h"

/* A zeroed choice leaves the MPI and other libraries to pick their own interfaces. */
struct network_choice {
    struct strv interfaces;     /* the best first */
    struct subnet_text address; /* of the first; may be empty */
    char *reason;
};

/* `favoured` is the set of networks that were put first for the run's earlier hosts; this host's is
 * added. The error's text is meant to follow "HOST: ". */
int network_choose(struct network_choice *choice, const struct host *host,
                   const struct run_spec *spec, const struct interface_filter *filter,
                   struct table *favoured, struct error *err);
void network_choice_clear(struct network_choice *choice);

/* Describes the choice, in words to follow "HOST: ". The caller frees the result. */
char *network_choice_words(const struct network_choice *choice, const struct run_spec *spec);

/* Whether network_choose() could choose anything for this host. If false for all, skip the
 * filter. */
bool network_needs_choice(const struct host *host, const struct run_spec *spec);

/* Adds the environment variables that apply the choice, except those that the user set in
 * `spec`. */
void network_choice_variables(const struct network_choice *choice, const struct host *host,
                              const struct run_spec *spec, struct strv *variables);

#endif
