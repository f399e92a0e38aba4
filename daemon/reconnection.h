/* --reconnect, on a host. The daemon's wire lies on a resumable stream. When its channel is lost,
 * the HNP's next login starts muster again, which only hands the new channel to the daemon. */
#ifndef MUSTER_DAEMON_RECONNECTION_H
#define MUSTER_DAEMON_RECONNECTION_H

#include "transport/protocol/resumable.h"

/* `seconds` limits a wait, here and below. With 0, as from an older HNP, it is two minutes. */
int reconnection_read_key(int in, double seconds, struct link_key *key, struct error *err);
double reconnection_seconds(const struct link_key *key);

/* For a key that is not new. Returns when the daemon is done with the channel, or if there is none
 * that takes it in time. */
void reconnection_hand_over(const struct link_key *key, int in, int out, double seconds);

/* For a new key; takes the channel. `local` gets a socket to use instead, which ends when the HNP
 * says so, or does not come back in time. */
struct reconnection *reconnection_open(struct event_base *base, const struct link_key *key, int in,
                                       int out, int *local, struct error *err);
void reconnection_confirm(
    struct reconnection *reconnection); /* the HNP has spoken, so it would return */
void reconnection_free(struct reconnection *reconnection); /* accepts NULL */

#endif
