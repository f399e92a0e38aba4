/* Prints a map for --display-map, --explain and the like. `job` is the job's number. The caller
 * checks `out` for errors. */
#ifndef MUSTER_MAPPER_DISPLAY_DISPLAY_H
#define MUSTER_MAPPER_DISPLAY_DISPLAY_H

#include <stdio.h>

#include "mapper/steps/map.h"

/* Each prints one part of its display, so that a large one can be paced. `part` is the index of a
 * rank for display_bindings(), and of a host for the others. Returns whether more parts follow. */
bool display_map(FILE *out, const struct map *map, int job, int part);
bool display_allocation(FILE *out, const struct map *map, int job, int part);
bool display_bindings(FILE *out, const struct map *map, int job, int part);
bool display_devel_map(FILE *out, const struct map *map, int job, int part);
bool display_explain(FILE *out, const struct map *map, int job, int part);

void display_svg(FILE *out, const struct map *map, int job); /* one whole document */

#endif
