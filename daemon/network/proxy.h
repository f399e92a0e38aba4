/* Copies between two TCP sockets. A tunnel needs that when a rank has begun a non-blocking
 * connect() to the daemon, and the connection then turns out not to be one for the tunnel. */
#ifndef MUSTER_DAEMON_NETWORK_PROXY_H
#define MUSTER_DAEMON_NETWORK_PROXY_H

#include <event2/event.h>
#include <sys/queue.h>

LIST_HEAD(proxies, tcp_proxy); /* zeroed is empty */

/* Takes both sockets, which are non-blocking, and closes them when they end or one fails. */
void proxies_add(struct proxies *all, struct event_base *base, int rank, int outside);
void proxies_clear(struct proxies *all); /* what the ranks have written is still delivered */

#endif
