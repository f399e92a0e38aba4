/* Carries out the HNP's messages for one run on this host: starts the ranks, connects each to
 * stdio, PMI and PMIx, and disconnects it when it exits. Ranks start a few at a time, so that the
 * event loop stays responsive. The supervisor owns all that its fields point to. */
#ifndef MUSTER_KEEPER_SUPERVISOR_H
#define MUSTER_KEEPER_SUPERVISOR_H

#include "keeper/files/directory.h"
#include "keeper/files/receiver.h"
#include "keeper/network/ports.h"
#include "keeper/recovery.h"
#include "keeper/run/control.h"
#include "keeper/run/leftovers.h"
#include "keeper/stdio/spool_folder.h"

struct supervisor {
    struct local_run *run; /* owned */
    struct output_pipes *output;
    struct stdin_pipes *input;
    struct pmix_service *pmix; /* NULL unless PMIx is on offer */

    struct sampler *sampler; /* these two are NULL until they are needed */
    struct debuggers *debuggers;
    struct usage_meter *meter;  /* likewise */
    long memory_kills;          /* on this host, that are known not to be of a living rank */
    struct stray_watch *strays; /* NULL until a rank may be a wrapper */
    struct receiver receiver;
    struct ints ports; /* bound sockets that reserve ports; see ports.h */
    TAILQ_HEAD(, launch) launches;
    bool paused; /* the ranks are stopped, and no more are started */
    int plans, plans_drained;
    struct leftovers leftovers;
    bool has_leftovers;              /* in the last MSG_DRAINED: child processes remained */
    struct run_directory *directory; /* NULL if the run uses no files */
    int plans_at_home;               /* in the last MSG_HOME */
    struct control control;
    struct predecessor predecessor;

    char *spool;               /* its folder; NULL unless the run spools */
    int status;                /* of the attempt's ranks so far */
    struct spool_state stored; /* in the spool */
};

struct supervisor *supervisor_create(struct local_run *run);
void supervisor_free(struct supervisor *self);

/* Acts on a message from the HNP. Takes over a MSG_JOB or MSG_PLAN, and leaves an empty message in
 * its place. Fails for a message that breaks the protocol. */
int supervisor_take_message(struct supervisor *self, struct message *message, struct error *err);

/* Job 0 stands for all jobs. Ranks not yet started are reported as killed. */
void supervisor_kill(struct supervisor *self, int job, int grace_ms);
void supervisor_stop_tracing(struct supervisor *self);
struct debuggers *supervisor_debuggers(struct supervisor *self);

/* Takes the wait status and the usage of any child, or traced thread. */
void supervisor_reap(struct supervisor *self, pid_t pid, int status, const struct rusage *used);

/* Once no rank is left and all output is sent, sends MSG_DRAINED. If the run restarts, sends it
 * again when the last child process has gone. Call this and the next after every event. */
void supervisor_report_drained(struct supervisor *self);

/* Lets the ranks' files go home, and sends MSG_HOME when all have. */
void supervisor_advance_directory(struct supervisor *self, bool is_ending);

/* Call when the run is over. Removes the spool if the HNP has been sent all of it. */
void supervisor_close_spool(struct supervisor *self);

#endif
