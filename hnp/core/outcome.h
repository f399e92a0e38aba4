/* How a run goes wrong: the first failure's status and message, the killing that follows, and
 * under --keep-going the summary instead. */
#ifndef MUSTER_HNP_CORE_OUTCOME_H
#define MUSTER_HNP_CORE_OUTCOME_H

#include "hnp/core/state.h"

enum {
    GRACE_MS = 2000
}; /* from SIGTERM to SIGKILL */

/* Ends the run, whatever --keep-going says. Only the first failure sets the status, and one that
 * comes while the run is already being killed is not mentioned. */
void run_fail(struct run *run, int status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The same, but under --keep-going only the job ends. */
void job_fail(struct job *job, int status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* The same, but under --keep-going nothing ends. `what` follows the rank's name in a sentence. */
void rank_fail(struct job *job, int rank, int status, const char *what);

/* For a failure in a job that is being killed. If the run's first failure was only an echo, this
 * one is taken for its cause, and gives the status and the message. */
void outcome_revise(struct run *run, int status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Lists a rank in the summary of --keep-going, and no more. */
void outcome_list(struct job *job, int rank, int status, const char *what);

/* The host's ranks had exited, but not all that they wrote had come. */
void run_lose_output(struct run *run, const struct node *node, const char *why);

/* Ends the run on the user's word. A second call kills at once. */
void run_interrupt(struct run *run, int signal);
void run_abandon(struct run *run, int status); /* the same, for a client that cannot go on */

/* Says what is being held back once it is due, or now if `last`, and then the summary too. */
void outcome_report(struct run *run, bool last);
void outcome_free(struct run *run);

#endif
