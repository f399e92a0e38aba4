/* The user's ssh configuration, known hosts and keys, each file read once however many hosts ask.
 * It is a snapshot, for hosts that are logged in to together. */
#ifndef MUSTER_TRANSPORT_SSH_CONFIG_SETUP_H
#define MUSTER_TRANSPORT_SSH_CONFIG_SETUP_H

#include "transport/remote/target.h"
#include "transport/ssh/config/access.h"

/* `options` are the user's extra words for ssh. */
struct ssh_setup *setup_create(const struct strv *options);
void setup_free(struct ssh_setup *setup); /* accepts NULL */

/* The caller releases the result. NULL if the target needs `ssh -G` and setup_learn() has not had
 * the output for its group, or if a file must still be read and `may_read` is false. */
struct ssh_access *setup_access(struct ssh_setup *setup, const struct link_target *target,
                                bool may_read);

/* Names the target's group: the targets for which `ssh -G` prints the same. The caller frees it. */
char *setup_group(const struct ssh_setup *setup, const struct link_target *target);

/* Takes in what `ssh -G` printed for the target. */
void setup_learn(struct ssh_setup *setup, const struct link_target *target, const char *printed);

#endif
