/* The keeper: the parent process of one run's ranks on one host, where a run is one `muster`
 * command. It carries out the HNP's messages, and at the end removes the ranks' processes and
 * temporary files. Then it waits for another run, unless it has loaded libpmix, has mounts
 * of its own, or still has a child. */
#ifndef MUSTER_KEEPER_KEEPER_H
#define MUSTER_KEEPER_KEEPER_H

#include "keeper/run/local_run.h"

/* Turns a fresh child of the daemon into a keeper, with `fd` as its socket. `mount_fd` is
 * the one for sshfs, or -1. */
_Noreturn void keeper_main(int fd, int mount_fd, struct local_host host, struct run_files *files);

#endif
