/* Finds free TCP ports for a rank to listen on. Each stays bound, but not listening: the kernel
 * then gives it to no one by chance, and a server that sets SO_REUSEADDR, as all do, can have it.
 */
#ifndef MUSTER_KEEPER_NETWORK_PORTS_H
#define MUSTER_KEEPER_NETWORK_PORTS_H

#include "keeper/run/uplink.h"

/* Answers MSG_PORTS. `sockets` gives up those that it had, and gets the new ones. */
void ports_answer(struct ints *sockets, struct uplink *uplink, int id);
void ports_release(struct ints *sockets);

#endif
