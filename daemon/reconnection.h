/* The daemon's side of --reconnect. Its frames travel on a resumable stream. When the channel is
 * lost, the HNP logs in again and starts muster, which only passes the new channel's descriptors to
 * the waiting daemon. */
#ifndef MUSTER_DAEMON_RECONNECTION_H
#define MUSTER_DAEMON_RECONNECTION_H

#include "transport/protocol/resumable.h"

/* Reads the key that the HNP sends first on a channel. Gives up after `seconds` of silence. */
int reconnection_read_key(int in, double seconds, struct link_key *key, struct error *err);
double reconnection_seconds(const struct link_key *key);
char *reconnection_address(const struct link_key *key); /* of the daemon's socket; to be freed */

/* For a key that is not new: passes the channel to the key's daemon. Returns when that is done with
 * the channel, or if no daemon takes it within `seconds`. */
void reconnection_hand_over(const struct link_key *key, int in, int out, double seconds);

/* For a new key. Takes ownership of `in` and `out`. `local` gets a socket to use instead, which is
 * closed when the HNP ends the link, or fails to reconnect in time. */
struct reconnection *reconnection_open(struct event_base *base, const struct link_key *key, int in,
                                       int out, int *local, struct error *err);

/* Call this at MSG_CONFIGURE. Until then, the daemon does not wait for a lost channel's return. */
void reconnection_confirm(struct reconnection *reconnection);
void reconnection_free(struct reconnection *reconnection); /* accepts NULL */

#endif
