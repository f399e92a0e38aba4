/* The daemon: muster's process on each host, usually started through ssh. It greets the HNP (the
 * process that directs all hosts), forks a keeper for each run, and passes frames between the two.
 */
#ifndef MUSTER_DAEMON_DAEMON_H
#define MUSTER_DAEMON_DAEMON_H

/* Serves the channel on stdin and stdout until it ends. Returns the exit status.
 * `wait_seconds`, which may be NULL, limits the silence before the HNP's first MSG_CONFIGURE. */
int daemon_main(const char *wait_seconds);

#endif
