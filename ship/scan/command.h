/* Finds the programs that a command runs: its first word, a script's interpreter, and any program
 * named in a wrapper's arguments or script. */
#ifndef MUSTER_SHIP_SCAN_COMMAND_H
#define MUSTER_SHIP_SCAN_COMMAND_H

#include "ship/scan/scan.h"

/* Adds those programs and what they need to the scan, and fills the empty `shipped` with the
 * command to run on a host. The program's `env` must be its complete environment. */
void command_add(struct scan *scan, const struct job_program *program,
                 struct shipped_command *shipped);

#endif
