/* Joins a socket to a stream (stream.h), both ways, from an event loop. The splice owns the socket
 * and itself: it goes when the socket or the stream is closed, or the peer is lost. */
#ifndef MUSTER_TRANSPORT_PROTOCOL_SPLICE_H
#define MUSTER_TRANSPORT_PROTOCOL_SPLICE_H

#include <event2/event.h>

#include "transport/protocol/stream.h"

void splice_start(struct event_base *base, int fd, struct peer *peer, struct stream_terms terms);

#endif
