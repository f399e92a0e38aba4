/* The error messages for a failed ssh login, the same for libssh2 and for the OpenSSH client. */
#ifndef MUSTER_TRANSPORT_SSH_CLIENT_ADVICE_H
#define MUSTER_TRANSPORT_SSH_CLIENT_ADVICE_H

#include "transport/remote/ending.h"
#include "transport/ssh/config/access.h"

void advise_unresolved(const char *name, const char *cause, struct ending *ending);
void advise_unreachable(const struct ssh_access *access, const char *cause, struct ending *ending);
void advise_no_descriptors(struct ending *ending);
void advise_dropped(struct ending *ending);
void advise_changed_key(const char *name, const char *path, int line, struct ending *ending);
void advise_revoked_key(struct ending *ending);

/* Reads the stderr of an OpenSSH client that gave up before it had logged in. */
void advise_from_openssh(const struct ssh_access *access, const char *stderr_text,
                         struct ending *ending);

#endif
