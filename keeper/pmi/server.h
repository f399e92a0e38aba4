/* Serves PMI to one job's ranks on this host. Barrier entries, and gets that miss the local store,
 * are batched for all ranks and go to the HNP once in each iteration of the event loop. */
#ifndef MUSTER_KEEPER_PMI_SERVER_H
#define MUSTER_KEEPER_PMI_SERVER_H

#include "keeper/run/local_run.h"

struct pmi_server *pmi_server_create(struct local_job *job);
void pmi_server_free(struct pmi_server *server); /* once all its ranks are finished; accepts NULL */

/* Takes the keeper's end of the rank's socket. */
void pmi_server_attach(struct pmi_server *server, struct local_rank *rank, int fd);

void pmi_server_release(struct pmi_server *server, struct bytes data, bool partial);

/* For a rank that has exited: serves its last requests, then closes its socket. */
void pmi_server_finish_rank(struct pmi_server *server, struct local_rank *rank);

#endif
