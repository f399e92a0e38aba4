/* The daemon: a node's end of the channel. It greets the HNP, forks a keeper for each run, and
 * passes frames between the two by run number. It cleans up after a keeper that dies. */
#ifndef MUSTER_DAEMON_DAEMON_H
#define MUSTER_DAEMON_DAEMON_H

/* Serves the channel on stdin and stdout until it ends. Returns the exit status. */
int daemon_main(void);

#endif
