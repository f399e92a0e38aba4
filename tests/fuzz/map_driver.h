/* For the mapper's fuzz targets: takes a request through both phases and every display. */
#ifndef MUSTER_TESTS_MAP_DRIVER_H
#define MUSTER_TESTS_MAP_DRIVER_H

#include <stdint.h>
#include <stdlib.h>

#include "mapper/display/display.h"
#include "util/alloc.h"

enum {
    TRIAL_SIZE = 256, /* more hosts or threads than this find nothing new, slowly */
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void try_map(const struct map_request *request, const struct named_hosts *hosts,
                           const struct topology *topology)
{
    struct pool_host pool[TRIAL_SIZE];
    struct error err = {""};
    struct text text;

    for (int i = 0; i < hosts->count; i++)
        pool[i] = (struct pool_host){.name = hosts->items[i].name,
                                     .slots = hosts->items[i].slots,
                                     .topology = topology,
                                     .is_launcher = i == 0};
    struct map *map = map_job(request, pool, hosts->count, &err);
    if (map == NULL && err.text[0] == '\0')
        abort();
    if (map == NULL && (request->program_count == 0 || hosts->count == 0))
        return;
    if (map == NULL)
        map = map_refused(request, pool, hosts->count);
    map_display *const displays[] = {display_map, display_devel_map, display_explain,
                                     display_map_xml, display_topology};
    const struct map_view view = {map, .job = 1};
    FILE *out = text_open(&text);

    for (int i = 0; i < COUNT_OF(displays); i++)
        for (int part = 0; displays[i](out, &view, part); part++)
            continue;
    display_svg(out, &view);
    free(text_close(&text));
    map_free(map);
}

/* Clears the request. With no topology it uses one of two packages, with hardware threads. */
static inline void try_request(struct map_request *request, const struct topology *topology)
{
    struct named_hosts hosts;
    struct error err;
    struct topology *usual = topology_decode("0;0,1*15;2*8;;4*4;;8*2;8*2", &err);

    if (request_hosts(request, "here", &hosts, &err) == 0 && hosts.count <= TRIAL_SIZE)
        try_map(request, &hosts, topology ? topology : usual);
    named_hosts_clear(&hosts);
    map_request_clear(request);
    topology_free(usual);
}

#endif
