/* Finds the programs in a command: its first word, a script's interpreter, and those that a wrapper
 * is to start, which its arguments or its script name. */
#ifndef MUSTER_SHIP_SCAN_COMMAND_H
#define MUSTER_SHIP_SCAN_COMMAND_H

#include "ship/scan/scan.h"

/* Where a rank started in `cwd` would find the program; NULL if nowhere. The caller frees it. */
char *command_locate(const struct job_program *program, const char *name, const char *cwd);

/* Fills in the empty `shipped`. The program's `env` must be all of its variables. */
int command_add(struct scan *scan, const struct job_program *program,
                struct shipped_command *shipped, struct error *err);

#endif
