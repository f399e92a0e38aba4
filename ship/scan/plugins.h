/* Finds the files that known libraries and tools open at run time: plugins, help texts and
 * settings. */
#ifndef MUSTER_SHIP_SCAN_PLUGINS_H
#define MUSTER_SHIP_SCAN_PLUGINS_H

#include "ship/scan/scan.h"

/* Adds such files for the ELF file `file`, a path without links, and the variables that locate
 * them. */
void plugins_add(struct scan *scan, const char *file);

/* Returns an extra option that the shipped program needs, or NULL. The option ends in a path within
 * the shipped tree. Only valgrind has one. */
const char *plugins_option(struct scan *scan, const char *program);

#endif
