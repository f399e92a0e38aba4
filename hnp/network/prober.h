/* Learns by trial which addresses of one host another can connect to, and remembers it for all
 * runs. The daemon of the first listens for a moment, and that of the
 * second dials each address (daemon/network/dialer.h). */
#ifndef MUSTER_HNP_NETWORK_PROBER_H
#define MUSTER_HNP_NETWORK_PROBER_H

#include <net/if.h>

#include "hnp/network/interface_filter.h"

struct probed_address {
    char interface[IFNAMSIZ];
    struct subnet_text address;
    struct subnet_text source; /* the dialling host's, if the result is DIAL_OPEN */
    enum dial_result result;
    int microseconds;
};

/* What one host found at the addresses of another. Each list that holds it shares it. */
struct probe {
    struct host *from, *to;
    struct probed_address *addresses;
    int count;
    bool is_answered; /* else there is no evidence, as when a host was lost */
    double answered_at;
    long versions; /* the sum of both hosts' `network_version` then */
    int waited_ms; /* for every address; 0 after a hasty one */

    struct probe_attempt
        *attempt; /* while it is under way, again or for the first time; else NULL */
    int holders;
};

/* At most one for each ordered pair of hosts. A zeroed list is empty. */
struct probe_list {
    struct probe **items;
    int count;
    struct table places; /* a pair to its place in `items` */
};

struct probe_terms {
    struct port_range ports;
    int wait_ms;
    bool is_hasty;                          /* see struct dial_message */
    double successes_since, failures_since; /* what is older is tried again */
};

/* The HNP has one. */
struct prober {
    struct table probes;    /* by pair and ports */
    struct table listeners; /* by host and ports */
    LIST_HEAD(, probe_attempt) attempts;
    TAILQ_HEAD(, listener) open;
    bool keeps_listeners;
};

void prober_init(struct prober *prober);

/* Returns what is known of the pair, after starting a probe if that does not meet the terms. The
 * result is valid until the next call, unless it is added to a list. */
struct probe *prober_ask(struct prober *prober, struct host *from, struct host *to,
                         const struct probe_terms *terms);

/* Listeners stay open for further probes until this is called. It closes each once its probes are
 * over. Call it just before the plans are sent, which then share a write with that. */
void prober_rest(struct prober *prober);

void prober_forget(struct prober *prober);
void prober_clear(struct prober *prober); /* also cancels what is under way */

void probe_list_add(struct probe_list *list, struct probe *probe); /* in place of the pair's last */
const struct probe *probe_list_find(const struct probe_list *list, const struct host *from,
                                    const struct host *to);
void probe_list_clear(struct probe_list *list);

/* DIAL_UNTRIED if the probe is NULL, or has no such address. */
enum dial_result probe_result(const struct probe *probe, const char *address);
bool probe_is_blocked(const struct probe *probe); /* it is answered, and no address is open */

static inline bool dial_has_failed(enum dial_result result)
{
    return result >= DIAL_SILENT;
}

#endif
