/* Gives a run that will detach a stdin that outlasts the command. */
#ifndef MUSTER_CLIENT_DETACHED_INPUT_H
#define MUSTER_CLIENT_DETACHED_INPUT_H

#include "cli/run_spec.h"

/* A file or a local pipe stays. What ends with the login is read to its end first, into a file that
 * takes its place. Anything else, such as a terminal, becomes empty. */
int detached_input_prepare(const struct run_spec *spec, struct error *err);

#endif
