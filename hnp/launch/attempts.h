/* Decides what follows when a run's jobs have ended: the run's end, or another attempt. A restart
 * and a change of size are both a new first job of the same run. The state is in `run->attempts`.
 */
#ifndef MUSTER_HNP_LAUNCH_ATTEMPTS_H
#define MUSTER_HNP_LAUNCH_ATTEMPTS_H

#include "hnp/run/job.h"

/* Adds the attempt's first job, or fails the run; for a later attempt, once nothing of the last one
 * is left. Does nothing if it has been added. */
void attempt_begin(struct run *run);

/* Call when the run has no job left. Returns whether another attempt follows, or still may. */
bool attempt_end(struct run *run);

void attempt_note_loss(struct run *run, const struct host *host); /* before its keeper is dropped */

/* Whether a failure now would lead to another attempt, if a lost host turns out to be its cause. */
bool attempt_may_be_followed(const struct run *run);

/* Whether to go on waiting for hosts that have not confirmed a kill, as the next attempt would have
 * to anyway. That keeps what their ranks have saved, after a short outage. */
bool attempt_awaits_kill(struct run *run);

/* For a later attempt that lacks hosts: says so, and fails the run after --restart-wait. */
void attempt_await_hosts(struct run *run);
bool attempt_has_waited_enough(const struct run *run);

/* Has the run's very first job wait for the hosts that it has skipped, as a later attempt would. */
void attempt_defer(struct job *job);

void attempt_note_map(struct job *job); /* of a first job */
void attempt_note_start(
    struct job *job); /* of any job, once all its hosts have answered their plans */

/* Call before a job is refused because of that host. If the run has worked elsewhere, and never
 * there, it goes on without the host. */
void attempt_blame(struct job *job, struct host *host);

#endif
