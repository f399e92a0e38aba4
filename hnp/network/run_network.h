/* The network of one run's ranks, as search.h has settled it: whether there is a tunnel, and else
 * each host's interfaces. Ranks cannot change these once they have started, so only a restart
 * begins anew. */
#ifndef MUSTER_HNP_NETWORK_RUN_NETWORK_H
#define MUSTER_HNP_NETWORK_RUN_NETWORK_H

#include "cli/run_spec.h"
#include "hnp/network/choice.h"

/* What the user's options and variables say. */
struct network_wishes {
    bool are_read;
    struct strv wanted, excluded; /* names and subnets */
    const char *source;           /* the option or variable of `wanted` */
    struct port_range ports;
};

struct run_network {
    struct prober *prober;
    const struct run_spec *spec;
    struct network_wishes wishes;
    struct table choices;  /* a host's `stack` to its struct network_choice */
    struct table favoured; /* for struct guess_terms */

    /* From the last search that probed. */
    struct host_set hosts;
    struct probe_list probes;
    struct cliques cliques;

    bool has_tunnel;
    bool is_being_searched; /* for a spawn that joins the tunnel; others must wait */
    bool keeps_fabric;      /* in spite of the tunnel */
    int direct_ip;          /* as in struct plan_message */
    char *cause;            /* why no network joins the hosts; NULL if one does */
    bool has_carried;       /* the user has been told of the tunnel */

    char *dead_end;   /* why ranks that need each other will hang, with the remedy; or NULL */
    double needed_at; /* since when they may have; 0 for not yet */
};

/* Borrows both. The second also makes it ready for another attempt. */
void run_network_init(struct run_network *network, struct prober *prober,
                      const struct run_spec *spec);
void run_network_clear(struct run_network *network);

const struct network_wishes *run_network_wishes(struct run_network *network);
bool network_is_probed(const struct run_spec *spec); /* if its job has several hosts */

/* Fails if the host lacks what --iface names. The text is meant to follow "HOST: ". */
int network_check_iface(const struct run_spec *spec, const struct host *host, struct error *err);

/* The first gives NULL if the host has none yet. The second gives a zeroed one in place of any. */
struct network_choice *run_network_choice(const struct run_network *network,
                                          const struct host *host);
struct network_choice *run_network_new_choice(struct run_network *network, const struct host *host);

/* Where other hosts' ranks reach this host's; empty if that is not known. */
struct subnet_text run_network_address(const struct run_network *network, const struct host *host);

/* Adds the variables for the host's ranks, except those that the user has set. */
void run_network_variables(const struct run_network *network, const struct host *host,
                           struct strv *variables);

/* Open MPI takes no list of interfaces beside the user's list of those to leave out. This sets the
 * latter in `variables`, with what else the host is not to use. */
void run_network_extend_exclusions(const struct run_network *network, const struct host *host,
                                   struct strv *variables);

#endif
