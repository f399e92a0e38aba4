/* Hands the HNP's replies back to libpmix, each in the form that its upcall asked for. */
#ifndef MUSTER_DAEMON_PMIX_RESULTS_H
#define MUSTER_DAEMON_PMIX_RESULTS_H

#include "daemon/pmix/upcalls.h"

/* Both free the upcall. */
void upcall_complete(struct upcall *upcall, const struct message *reply);
void upcall_complete_with(struct upcall *upcall, enum reply_status status);

#endif
