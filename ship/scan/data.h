/* Finds the data that a program reads from its own installation or through a variable, and adds the
 * paths of --ship-also. */
#ifndef MUSTER_SHIP_SCAN_DATA_H
#define MUSTER_SHIP_SCAN_DATA_H

#include "ship/scan/scan.h"

/* `real` is a program or a script, and `libraries` are those that it is linked with itself. With
 * `has_prefix`, all of its installation is shipped already. */
void data_add_for(struct scan *scan, const char *real, const struct strv *libraries,
                  bool has_prefix);

/* For a word of a script, such as $(dirname $0)/../table once it is expanded. */
void data_add_beside(struct scan *scan, const char *script, const char *word);

void data_add_also(struct scan *scan, const char *path);

#endif
