/* Why ssh failed and what to do, in the same words whichever client it was. */
#ifndef MUSTER_TRANSPORT_SSH_ADVICE_H
#define MUSTER_TRANSPORT_SSH_ADVICE_H

#include "transport/dial/ending.h"
#include "transport/ssh/access.h"

void advise_unresolved(const char *name, const char *cause, struct ending *ending);
void advise_unreachable(const struct ssh_access *access, const char *cause, struct ending *ending);
void advise_no_descriptors(struct ending *ending);
void advise_dropped(struct ending *ending);
void advise_changed_key(const char *name, const char *path, int line, struct ending *ending);
void advise_revoked_key(struct ending *ending);

/* Reads the stderr of an OpenSSH client that gave up before it had logged in. */
void advise_from_openssh(const struct ssh_access *access, const char *said, struct ending *ending);

#endif
