/* Prints a map for --display-map, --explain and the like. The caller checks `out` for errors. */
#ifndef MUSTER_MAPPER_DISPLAY_DISPLAY_H
#define MUSTER_MAPPER_DISPLAY_DISPLAY_H

#include <stdio.h>

#include "mapper/steps/map.h"

/* A map, and what the mapper does not know of its job. It owns nothing. */
struct map_view {
    const struct map *map;
    int job;
    const struct strv *hosts; /* those that display_cpus() and display_topology() show; NULL or
                                 empty for all */
    /* The rest is zeroed unless the job is spawned. */
    const char *parent;   /* "rank 0 on n1" */
    struct strv programs; /* each program's name */
    struct strv keys;     /* and its info keys that bear on the map, as "host=a, map_by=node" */
    bool is_soft;         /* the info key soft has chosen a count */
};

/* Prints one part of a display, so that a large one can be paced. `part` is the index of a rank for
 * display_bindings(), and of a host for the others. Returns whether more parts follow. */
typedef bool map_display(FILE *out, const struct map_view *view, int part);

map_display display_map, display_allocation, display_bindings, display_explain;

/* In Open MPI's layouts. */
map_display display_devel_map, display_cpus, display_topology;
map_display display_map_xml, display_allocation_xml;

void display_svg(FILE *out, const struct map_view *view); /* one whole document */

/* The slots that an allocation lists for a host, or -1 if it leaves the host out. A spawn's lists
 * all the run's hosts, whatever its keys choose. */
int allocated_slots(const struct map_view *view, const struct map_host *host);

#endif
