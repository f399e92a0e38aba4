/* Prints a map for --display-map, --explain and the like. `job` is the job's number. The caller
 * checks `out` for errors. */
#ifndef MUSTER_MAPPER_DISPLAY_DISPLAY_H
#define MUSTER_MAPPER_DISPLAY_DISPLAY_H

#include <stdio.h>

#include "mapper/steps/map.h"

void display_map(FILE *out, const struct map *map, int job);
void display_allocation(FILE *out, const struct map *map, int job);
void display_bindings(FILE *out, const struct map *map, int job);
void display_devel_map(FILE *out, const struct map *map, int job);
void display_explain(FILE *out, const struct map *map, int job);
void display_svg(FILE *out, const struct map *map, int job); /* one whole document */

#endif
