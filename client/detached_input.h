/* Replaces stdin, before --detach forks, with one that stays readable after the command returns. */
#ifndef MUSTER_CLIENT_DETACHED_INPUT_H
#define MUSTER_CLIENT_DETACHED_INPUT_H

#include "cli/run_spec.h"

/* A file or a local pipe is kept. A socket or a pipe from sshd would close with the login, so it is
 * first copied to an unlinked file. Anything else, such as a terminal, becomes /dev/null. */
int detached_input_prepare(const struct run_spec *spec, struct error *err);

#endif
