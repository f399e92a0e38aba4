/* The interfaces that one host's ranks are to use, and the three ways to choose them: as the user
 * has said, as probes have shown, or by rules of thumb where nothing is probed. */
#ifndef MUSTER_HNP_NETWORK_CHOICE_H
#define MUSTER_HNP_NETWORK_CHOICE_H

#include "hnp/network/cliques.h"

struct network_choice {
    struct strv interfaces;     /* the best first */
    struct subnet_text address; /* of the first; may be empty */
    char *reason;               /* NULL if the libraries need not be told */
    bool is_proven;             /* by probes */
};

/* How a guess is made. */
struct guess_terms {
    struct host_set hosts;          /* all of the run's */
    struct interface_filter filter; /* made of those when it is first needed */
    bool has_filter;
    struct table *favoured; /* the set of networks that earlier hosts got; this host's is added */
    bool for_torch;
    bool is_alone;   /* the job has one network stack */
    bool for_spawns; /* a later probe must know which address the ranks have published */
};

/* Each of these takes a zeroed choice. `source` is the option or variable that names `wanted`. The
 * error's text is meant to follow "HOST: ". */
int choice_take_stated(struct network_choice *choice, const struct host *host,
                       const struct strv *wanted, const char *source, struct error *err);
void choice_guess(struct network_choice *choice, const struct host *host,
                  struct guess_terms *terms);

/* Takes the host's address in `whole`, which is one of `cliques`. Libraries that use several
 * networks at once also get those that join all hosts as well as it does. */
void choice_take_proven(struct network_choice *choice, const struct host *host,
                        const struct cliques *cliques, const struct clique *whole, bool for_torch);

/* Puts the member's interface first in a choice that has it. */
void choice_prefer(struct network_choice *choice, const struct clique_member *member);

void choice_clear(struct network_choice *choice);

#endif
