#include "util/topology/hwloc_devices.h"

#include <stdlib.h>

#include "util/alloc.h"

/* Class alone would take a console's display chip for a GPU. Returns VENDOR_COUNT for no GPU. */
static enum gpu_vendor vendor_of(const struct hwloc_pcidev_attr_s *pci)
{
    if (pci->class_id >> 8 != 0x03 && pci->class_id >> 8 != 0x12)
        return VENDOR_COUNT;
    if (pci->vendor_id == 0x8086 && pci->bus != 0)
        return VENDOR_INTEL;
    return pci->vendor_id == 0x10de   ? VENDOR_NVIDIA
           : pci->vendor_id == 0x1002 ? VENDOR_AMD
                                      : VENDOR_COUNT;
}

/* NULL if it is not given. The caller frees it. */
static char *uuid_of(hwloc_obj_t device)
{
    for (hwloc_obj_t child = device->io_first_child; child; child = child->next_sibling) {
        if (hwloc_obj_get_info_by_name(child, "NVIDIAUUID"))
            return xstrdup(hwloc_obj_get_info_by_name(child, "NVIDIAUUID"));
        if (hwloc_obj_get_info_by_name(child, "AMDUUID"))
            return xasprintf("GPU-%s", hwloc_obj_get_info_by_name(child, "AMDUUID"));
    }
    return NULL;
}

static const char *card_name(hwloc_obj_t device)
{
    const char *name = NULL;

    for (hwloc_obj_t child = device->io_first_child; child; child = child->next_sibling)
        if (child->type == HWLOC_OBJ_OS_DEVICE &&
            (name == NULL || child->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS))
            name = child->name;
    return name;
}

/* hwloc shows the tiles of an Intel GPU below its Level Zero device. */
static int count_tiles(hwloc_obj_t device)
{
    for (hwloc_obj_t child = device->io_first_child; child; child = child->next_sibling)
        if (child->name && starts_with(child->name, "ze") && child->io_arity > 0)
            return (int)child->io_arity;
    return 1;
}

static void add_device(struct devices *devices, hwloc_topology_t machine, hwloc_obj_t device)
{
    const struct hwloc_pcidev_attr_s *pci = &device->attr->pcidev;
    char bus[32], *cpus = NULL, *uuid = uuid_of(device);

    snprintf(bus, sizeof bus, "%04x:%02x:%02x.%x", pci->domain, pci->bus, pci->dev, pci->func);
    hwloc_bitmap_list_asprintf(&cpus, hwloc_get_non_io_ancestor_obj(machine, device)->cpuset);
    for (int tiles = vendor_of(pci) == VENDOR_COUNT ? 0 : count_tiles(device); tiles > 0; tiles--)
        devices_add_gpu(devices, vendor_of(pci),
                        (struct device){bus, uuid ? uuid : "", must_have(cpus), 0, false});
    if ((pci->class_id >> 8 == 0x02 || pci->class_id == 0x0c06) && card_name(device))
        devices_add_card(devices,
                         (struct device){bus, card_name(device), must_have(cpus), 0, false});
    free(uuid);
    free(cpus);
}

struct devices *devices_from_hwloc(hwloc_topology_t machine)
{
    struct devices *devices = xcalloc(1, sizeof *devices);

    for (hwloc_obj_t device = NULL; (device = hwloc_get_next_pcidev(machine, device));)
        add_device(devices, machine, device);
    devices_sort(devices);
    for (int i = 0; i < devices->gpu_count; i++) {
        devices->gpus[i].number = i;
        if (devices->gpus[i].name[0] == '\0') {
            free((char *)devices->gpus[i].name);
            devices->gpus[i].name = xasprintf("%d", i);
        }
    }
    return devices;
}
