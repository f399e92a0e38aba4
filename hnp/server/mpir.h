/* The MPIR interface, by which a parallel debugger finds the ranks of a direct run's first job. It
 * reads global variables of this process, so these are muster's only ones. */
#ifndef MUSTER_HNP_SERVER_MPIR_H
#define MUSTER_HNP_SERVER_MPIR_H

#include "hnp/hnp.h"

bool mpir_is_debugged(void); /* a debugger has started us, and set MPIR_being_debugged */

/* Call after each turn. Once the job has started, fills MPIR_proctable and calls
 * MPIR_Breakpoint(). */
void mpir_update(struct hnp *hnp);
void mpir_clear(void);

#endif
