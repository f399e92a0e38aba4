/* The GPUs and network cards of a machine that hwloc has loaded with its I/O objects. */
#ifndef MUSTER_UTIL_TOPOLOGY_HWLOC_DEVICES_H
#define MUSTER_UTIL_TOPOLOGY_HWLOC_DEVICES_H

#include <hwloc.h>

#include "util/topology/devices.h"

struct devices *devices_from_hwloc(hwloc_topology_t machine); /* the caller clears and frees them */

#endif
