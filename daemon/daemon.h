/* The role that runs on every host: it owns the channel to the HNP, on stdin and stdout, and forks
 * a keeper for each run. When the channel ends, so do its ranks and the daemon itself. */
#ifndef MUSTER_DAEMON_DAEMON_H
#define MUSTER_DAEMON_DAEMON_H

/* Returns the process's exit status. */
int daemon_main(void);

#endif
