/* Reserves free TCP ports for the rendezvous of PyTorch and JAX. Each stays bound but not
 * listening, so the kernel gives it to no other socket, while a server that sets SO_REUSEADDR can
 * bind it. */
#ifndef MUSTER_KEEPER_NETWORK_PORTS_H
#define MUSTER_KEEPER_NETWORK_PORTS_H

#include "keeper/run/uplink.h"

/* Answers MSG_PORTS. Closes the descriptors in `sockets`, and puts the new ones there. */
void ports_answer(struct ints *sockets, struct uplink *uplink, int id);
void ports_release(struct ints *sockets);

#endif
