/* Chooses the interfaces that a host's ranks are to use: those of --iface, the tunnel's, or by
 * default all that can work, if the host also has one that cannot. */
#ifndef MUSTER_HNP_NETWORK_CHOICE_H
#define MUSTER_HNP_NETWORK_CHOICE_H

#include "cli/run_spec.h"
#include "hnp/network/interface_filter.h"

/* Zeroed leaves the libraries to themselves. */
struct network_choice {
    struct strv interfaces;     /* the best first */
    struct subnet_text address; /* of that one; may be empty */
    char *reason;
};

/* `favoured` has the networks that came first for the run's earlier hosts, and gets this one's.
 * Fails with words to follow the host's name. */
int network_choose(struct network_choice *choice, const struct host *host,
                   const struct run_spec *spec, const struct interface_filter *filter,
                   struct table *favoured, struct error *err);
void network_choice_clear(struct network_choice *choice);

/* To follow the host's name. The caller frees them. */
char *network_choice_words(const struct network_choice *choice, const struct run_spec *spec);

/* Whether a choice for this host could be more than zeroed. If none could, no filter is needed. */
bool network_needs_choice(const struct host *host, const struct run_spec *spec);

/* Adds the variables for the host's plan, but for those that `spec` overrides for all ranks. */
void network_choice_variables(const struct network_choice *choice, const struct host *host,
                              const struct run_spec *spec, struct strv *variables);

#endif
