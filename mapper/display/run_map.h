/* The maps of a run's jobs joined into one, for the picture of the whole run. It keeps copies, so
 * jobs may end before it is drawn, but it borrows their topologies. A zeroed one is empty. */
#ifndef MUSTER_MAPPER_DISPLAY_RUN_MAP_H
#define MUSTER_MAPPER_DISPLAY_RUN_MAP_H

#include <stdio.h>

#include "mapper/steps/map.h"
#include "util/table.h"

enum {
    MOST_JOBS_DRAWN = 256
};

struct run_map {
    struct map *map;           /* its programs are the jobs; it has only what the picture needs */
    struct ints jobs;          /* each one's number */
    struct strv names;         /* and the name of its first program */
    unsigned levels;           /* see named_levels() */
    int left_out;              /* jobs beyond MOST_JOBS_DRAWN */
    struct table host_indexes; /* by name */
};

void run_map_add(struct run_map *run, const struct map *map, int job, const char *name);
void run_map_draw(FILE *out, const struct run_map *run); /* as SVG; it must have a job */
void run_map_clear(struct run_map *run);

#endif
