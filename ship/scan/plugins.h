/* What a library or tool opens without being linked with it: plugins, help and settings. */
#ifndef MUSTER_SHIP_SCAN_PLUGINS_H
#define MUSTER_SHIP_SCAN_PLUGINS_H

#include "ship/scan/scan.h"

/* Adds those of the ELF file at the real path `file`, and the variables that lead it to them. */
void plugins_add(struct scan *scan, const char *file);

/* An option that the program needs, which ends in a shipped path; or NULL. */
const char *plugins_option(struct scan *scan, const char *program);

#endif
