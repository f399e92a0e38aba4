/* Asks the loader which shared libraries a scan's files need, and adds them with their plugins. */
#ifndef MUSTER_SHIP_SCAN_LINKING_H
#define MUSTER_SHIP_SCAN_LINKING_H

#include "ship/scan/scan.h"

/* With `must_load`, a library that this machine lacks fails the scan. `own` gets the paths of the
 * shipped libraries that the program names itself. */
void linking_add_program(struct scan *scan, const char *path, bool must_load, struct strv *own);

/* Adds every file queued by scan_add_linked(), and its libraries. One that is nowhere to be found
 * is left to the hosts: it may be optional, or theirs. */
void linking_complete(struct scan *scan);

/* Call it last. Adds this machine's glibc, for hosts whose own is too old. */
void linking_finish(struct scan *scan);

#endif
