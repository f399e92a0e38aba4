/* Finds the shared libraries of a scan's files as the loader would, and those libraries'
 * plugins. */
#ifndef MUSTER_SHIP_SCAN_LINKING_H
#define MUSTER_SHIP_SCAN_LINKING_H

#include "ship/scan/scan.h"

/* Adds the libraries of every file queued by scan_add_linked(), recursively. */
void linking_complete(struct scan *scan);

/* Adds this machine's glibc, for hosts whose own is too old. */
void linking_add_glibc(struct scan *scan);

#endif
