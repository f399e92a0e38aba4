/* Offers PMI to one job's ranks on a loopback port, for --pmi-port: a wrapper may close the
 * descriptor that a rank would otherwise inherit. */
#ifndef MUSTER_KEEPER_PMI_PORT_H
#define MUSTER_KEEPER_PMI_PORT_H

#include "keeper/run/local_run.h"

/* Takes `fd`, on which the rank has been greeted and will now speak PMI. */
typedef void pmi_port_handler(void *owner, struct local_rank *rank, int fd);

struct pmi_port *pmi_port_open(struct local_job *job, pmi_port_handler *connected, void *owner,
                               struct error *err);
void pmi_port_add_variables(const struct pmi_port *self, const struct local_rank *rank,
                            struct strv *env);
void pmi_port_close(struct pmi_port *self); /* accepts NULL */

#endif
