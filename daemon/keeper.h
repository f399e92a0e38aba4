/* The keeper: the process that holds one run on one node. It starts the run's ranks, carries their
 * stdio, serves their PMI and PMIx, and sees to it that nothing of them is left. Then it waits for
 * another run, unless it has loaded libpmix or spared a process. */
#ifndef MUSTER_DAEMON_KEEPER_H
#define MUSTER_DAEMON_KEEPER_H

#include "daemon/estate.h"
#include "daemon/node.h"
#include "daemon/uplink.h"
#include "util/table.h"

/* How long one call into libpmix may take. */
enum {
    LIBRARY_PATIENCE_SECONDS = 60
};

enum keeper_stage {
    KEEPER_VACANT,
    KEEPER_RUNNING,
    KEEPER_KILLING,   /* the run is cut short, and ranks are still alive */
    KEEPER_LINGERING, /* the ranks have exited; their children may finish writing */
    KEEPER_DRAINING,  /* all is cleared away; the last output awaits credit */
};

/* What the keeper's parts share. */
struct keeper {
    struct event_base *base;
    struct uplink uplink;
    const struct node *node;
    struct estate *estate;

    /* The rest is the run's, and zero while there is none. */
    const struct run_message *run;
    struct message run_message;
    struct strv env; /* that of every rank, before its program's and its own */

    TAILQ_HEAD(, local_job) jobs;
    struct table living; /* ranks, by pid */
    bool paused;         /* the ranks are stopped, and no more are started */
    int plans, plans_drained;
    bool killed; /* the whole run has been told to die */

    struct outlet *outlet;
    struct inlet *inlet;
    struct pmix_host *pmix; /* NULL unless PMIx is on offer */

    enum keeper_stage stage;
    struct event *linger;
};

/* Turns a fresh child of the daemon into a keeper, with `fd` as its socket. */
_Noreturn void keeper_main(int fd, const struct node *node, struct estate *estate);

/* Kills the ranks that are left, and then clears up. */
void keeper_end_run(struct keeper *keeper);

/* Ends the run unasked. The HNP hears of it once, from the daemon, and not rank by rank. */
void keeper_give_up(struct keeper *keeper, const char *why);

#endif
