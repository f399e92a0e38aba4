/* The user's ssh set-up: configuration, known hosts and keys, each file read once however many
 * hosts ask. It is a snapshot, for links that come up together. */
#ifndef MUSTER_TRANSPORT_SSH_SETUP_H
#define MUSTER_TRANSPORT_SSH_SETUP_H

#include "transport/link.h"
#include "transport/ssh/access.h"

/* `options` are the user's extra words for ssh. */
struct ssh_setup *setup_create(const struct strv *options);
void setup_free(struct ssh_setup *setup); /* accepts NULL */

/* Returns NULL until setup_learn() has been told about a target of the same group. */
struct ssh_access *setup_access(struct ssh_setup *setup, const struct link_target *target);

/* The same text for the targets that one `ssh -G` speaks for. The caller frees it. */
char *setup_group(const struct ssh_setup *setup, const struct link_target *target);

/* Takes in what `ssh -G` printed for the target. */
void setup_learn(struct ssh_setup *setup, const struct link_target *target, const char *printed);

#endif
