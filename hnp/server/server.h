/* Runs the HNP's core on an event loop, with real links, and with clients on sockets. */
#ifndef MUSTER_HNP_SERVER_SERVER_H
#define MUSTER_HNP_SERVER_SERVER_H

#include <event2/event.h>

#include "cli/options.h"
#include "transport/protocol/wire.h"

struct server;

/* Borrows all its arguments. `options` gives the link settings. `log_path` is NULL for a direct
 * run; a standing cluster logs to stderr, which is that file. Answers `muster --status` at once. */
struct server *server_create(struct event_base *base, const struct options *options,
                             const char *log_path);

/* Takes `wire`, which leads to a client that asked for `options`, which are borrowed. */
void server_adopt(struct server *server, struct wire *wire, const struct options *options);

/* Takes a listening socket on which this user's clients may submit anything. */
void server_listen(struct server *server, int fd);

void server_stop(struct server *server);

/* Runs the loop until the HNP is done. */
void server_run(struct server *server);

/* Closes the links, and only then answers a waiting --stop. */
void server_free(struct server *server);

#endif
