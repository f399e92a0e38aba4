/* Serves PMI to one job's ranks on this node: their sockets, their keys, and what must go to the
 * HNP. Barriers and gets go up once a turn of the loop, for all ranks together. */
#ifndef MUSTER_DAEMON_PMI_SERVER_H
#define MUSTER_DAEMON_PMI_SERVER_H

#include "daemon/job.h"

struct pmi_server *pmi_server_create(struct local_job *job);
void pmi_server_free(struct pmi_server *server); /* after all its clients; accepts NULL */

/* Takes the keeper's end of the rank's socket, and sets rank->pmi. */
void pmi_server_attach(struct pmi_server *server, struct rank *rank, int fd);

void pmi_server_release(struct pmi_server *server, struct bytes data, bool partial);

/* For a rank that has exited: acts on its last words, then closes its socket. */
void pmi_server_finish_rank(struct pmi_server *server, struct rank *rank);

#endif
