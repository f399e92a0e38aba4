/* Finds the environment that a command chooses for what follows it, by conda or by uv. */
#ifndef MUSTER_SHIP_SCAN_ACTIVATION_H
#define MUSTER_SHIP_SCAN_ACTIVATION_H

#include "ship/scan/scan.h"

/* If the words from `at` on activate a conda environment or run a command in one, or are `uv run`,
 * returns that environment's prefix for the caller to free. `program` is the first word's path. */
char *activation_find(struct scan *scan, const struct strv *words, int at, const char *program);

#endif
