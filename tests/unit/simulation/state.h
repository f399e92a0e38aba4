/* What one simulated world consists of. The other headers here each add one part of its behaviour,
 * and only test_simulation.c includes them. */
#ifndef MUSTER_TESTS_UNIT_SIMULATION_STATE_H
#define MUSTER_TESTS_UNIT_SIMULATION_STATE_H

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "tests/unit/world.h"

#undef fail
#include <cmocka.h>

enum {
    MACHINES = 6,
    CORES = 4, /* of each */
    MOST_CLIENTS = 64,
    MOST_SPAWNS = 14,
    LINK_TIMEOUT = 16,
    RECONNECT_SECONDS = 100,
    STALL_SECONDS = 6, /* no simulated rank writes anything */
    SLOW_FILES_SECONDS = 40,
    ELASTIC_SECONDS = 5, /* the least that an attempt of such a job lasts */
    FEWEST_SWAPS = 3,    /* of names, in a meeting of Open MPI's */
};

/* Each world draws some of these. */
enum feature {
    KEEP_GOING = 1 << 0,
    WITH_FT = 1 << 1,
    RECONNECT = 1 << 2,
    RESTARTS = 1 << 3,
    PRELOADS = 1 << 4,
    RETIRING = 1 << 5, /* spawns retire hosts and adjust their slots */
    ALIASES = 1 << 6,
    MEETINGS = 1 << 7, /* parents and children wait for each other, as MPI's do */
    WATCHED = 1 << 8,  /* --stall-timeout, --report-usage and the displays */
    SYNC = 1 << 9,     /* never with PRELOADS */
    GUARDED = 1 << 10, /* machine HEAD is the head, and --allow-add-host leaves out FORBIDDEN */
    PROBED = 1 << 11,  /* the machines have a network, and one may be behind a wall */
    ELASTIC = 1 << 12, /* jobs have -n MIN:MAX, and last long enough to be resized */
    CHANGED = 1 << 13, /* users and ranks add hosts to runs, and remove them */
    FEATURES_END = 1 << 14,
};

/* Machines that no command line names. */
enum {
    FORBIDDEN = 3,
    HEAD = 5,
};

/* A computer, with the names nI and nI.alias. */
struct machine {
    int purges; /* how often it was asked */
    int boot;
    bool was_changed;      /* in some run, by --add-host or --remove-host */
    double off_until;      /* no login works before */
    double troubled_until; /* the end of its last fault, as far as the HNP can know; 0 for none */
    double slow_until;     /* it stores no file before */
    int member_slots, most_slots; /* in a standing cluster: now, and the most that anyone has set */
};

/* The steps by which a parent and its children meet. The first two come again after the connect. */
enum meeting {
    MET,
    TO_PUBLISH,
    TO_LOOK_UP,
    TO_CONNECT,
    CONNECTING,
};

/* A rank: it does its job's rounds of barriers or fences, with errands between, and exits. */
struct process {
    struct link *link;
    int run, job, rank;
    int core; /* -1 when it is not bound to one */
    struct spawn *origin;
    struct spawn *meets; /* its origin, or its own last spawn */
    enum meeting meeting;
    int swaps;     /* of names in that meeting, so far */
    int published; /* names for its parent */
    int plan_id;   /* of the request that has it start */
    bool started, dead, killed, in_round, survives, has_succeeded, has_lost_keeper;
    bool has_tunnel, was_succeeded;
    int announcements; /* of its death, to its own keeper */
    int rounds_done;
    int awaited; /* a request's id */
};

/* What a spawn's host list says of a machine. */
struct mention {
    enum {
        UNNAMED,
        BARE,
        COUNT,
        ADJUSTMENT
    } kind;
    int number;
};

struct spawn {
    int id, run, size;
    int parent;                    /* index of that process */
    int parent_node, parent_wrote; /* its keeper, and how many files that had by then */
    int job;                       /* 0 until a host hears of it */
    bool adds;                     /* its key is add-host, and not host */
    bool is_soft, is_open;
    bool is_mpichs; /* its parent, once answered, waits until the children ask for its port */
    bool has_met;
    bool is_doomed; /* by a fault of its own parent or children */
    struct mention mentions[MACHINES];
    double asked_at;
    int least_free[MACHINES], most_slots[MACHINES]; /* for it, at any time since */
};

struct question {
    struct link *link;
    int run;
    enum message_type type;
    int answers;
};

/* A run's keeper. */
struct node {
    struct link *link;
    int run;
    bool has_ended, has_tunnel;
    bool has_ended_predecessor;
    int transfers; /* whole ones, of files */
    int messages, plans, plans_drained;
    bool has_leftovers;   /* children of its ranks, which have outlived them */
    bool is_clean;        /* it has said so, and been sent nothing since that makes it untrue */
    int done_at;          /* how much of the link's outbox must arrive before it is known gone */
    double leftovers_end; /* when they die, once it has been told to end them; else 0 */
    int last_news; /* how much of the link's outbox must arrive before its ranks are known over */
    struct ints
        unstored; /* the stream of each piece that it has yet to confirm; negative for its end */

    /* For --sync. Files are counted in the order of their writing. */
    int job; /* of its last first job's plan */
    int written, sent, confirmed;
    int last_start;  /* how much of the link's outbox must arrive before its ranks are known */
    uint32_t stream; /* of the generation under way; or 0 */
    bool awaits_credit, was_refused, is_done;
    int listed_count; /* of the last list */
    bool has_bases;   /* which will be spoiled */
    uint32_t spoiled_stream;
    bool is_deferred, is_short; /* it follows another host; it has asked for files */
    struct ints flushes;
    struct table listed; /* the names in the lists that it was sent */
    bool is_replaced;    /* it was gone when a restart began, with so many files at home: */
    int last_at_home;
};

enum {
    UNSTATED = -1
};

/* What a client's run or command should have come to. */
struct account {
    int slots[MACHINES];  /* as last stated; 0 once retired; or UNSTATED */
    int listed[MACHINES]; /* on its command line */
    bool has_whole_cluster, is_killed, is_settled;
    int last_job, size;
    int attempt; /* as its last first job's plans have counted it */
    double
        removed_at[MACHINES]; /* by a command that has returned, with no later one for it; else 0 */
    int changes[MACHINES];    /* how many commands have named it */
    double killed_at;         /* when a host last heard that all its ranks are to die */
    double was_ended;         /* when a host was last told to kill its ranks for a resize; else 0 */
    int target, machine,
        turn;    /* of a command for a run: that run, the machine, and its `changes` then */
    int rewinds; /* of its stdin, since its last first job */
    bool has_lost_input, was_disturbed;
    bool lost_keeper_at_end;  /* a host failed while the run was closing */
    double full_at, needy_at; /* when it last had all the room there was; and too little */
    double since, busy_at;
    double attempt_since;       /* when a host first heard of its last first job */
    double wanted_at[MACHINES]; /* when it last had a use for the machine */
};

/* What all the worlds of one test reached, so that it cannot pass by doing nothing. */
struct tally {
    int plans, spawns_done, spawns_refused, rounds, successes, failures, preloaded, outlived;
    int meetings, retirements, diversions, reboots, restarts, slot_checks, leftovers, clean_ends;
    int stalls, tops, usage_reports, refusals_shown, generations, deferrals;
    int barred_spawns, secrets_sent, secrets_noted, purges;
    int probes, tunnels, walled_spawns;
    int grown, shrunk, moved, waits, long_waits, successions, changes, spared;
};

struct sim {
    struct world world; /* first, so that a link leads back here */
    struct tally *tally;
    unsigned seed, random, features;
    int fault_odds; /* one step in so many is a fault; 0 for none */
    double deadline, flushed_at;
    struct machine machines[MACHINES];
    struct account accounts[MOST_CLIENTS + 1]; /* by run */
    struct spawn spawns[MOST_SPAWNS];
    int spawn_count;
    struct process *procs;
    int proc_count;
    struct question *questions; /* by id - 1 */
    int question_count;
    struct node *nodes;
    int node_count;
    int walled; /* the machine that no other can connect to; or -1 */
    bool was_cut_for_good;
    struct host_list allocation;
};

static inline void print_clients(const struct sim *sim)
{
    fprintf(stderr, "features %#x\n", sim->features);
    for (int i = 0; i < sim->world.client_count; i++)
        fprintf(stderr, "client %d, %s:\n%s", i + 1,
                sim->world.clients[i]->request ? "open" : "over",
                client_said(sim->world.clients[i]));
}

#define expect(sim, condition, promise)                                                            \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            print_clients(sim);                                                                    \
            fail_msg("seed %u, %.2f s: %s", (sim)->seed, (sim)->world.now, promise);               \
        }                                                                                          \
    } while (0)

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define EACH_PROC(proc, sim)                                                                       \
    for (struct process *proc = (sim)->procs; (proc) < (sim)->procs + (sim)->proc_count; (proc)++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline int pick(struct sim *sim, int bound)
{
    return rand_r(&sim->random) % bound;
}

static inline bool is_standing(const struct sim *sim)
{
    return sim->world.hnp->context.settings.cluster != NULL;
}

static inline int machine_named(const char *name)
{
    return name[1] - '0';
}

static inline bool is_living(const struct process *proc)
{
    return !proc->dead && !proc->link->closed;
}

static inline struct client *client_of(const struct sim *sim, int run)
{
    return sim->world.clients[run - 1];
}

#endif
