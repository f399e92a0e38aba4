/* Offers PMI to one job's ranks on a loopback port, for --pmi-port: a wrapper may close the
 * descriptor that a rank would otherwise inherit. */
#ifndef MUSTER_KEEPER_PMI_PORT_H
#define MUSTER_KEEPER_PMI_PORT_H

#include "keeper/pmi/server.h"

/* Attaches each rank that connects to `server`, which must outlive the port. */
struct pmi_port *pmi_port_open(struct local_job *job, struct pmi_server *server, struct error *err);
void pmi_port_add_variables(const struct pmi_port *self, const struct local_rank *rank,
                            struct strv *env);
void pmi_port_close(struct pmi_port *self); /* accepts NULL */

#endif
