#include "util/topology/devices.h"

#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"
#include "util/limits.h"

static const struct {
    const char *name, *variables[4];
} vendors[VENDOR_COUNT] = {
    [VENDOR_NVIDIA] = {"NVIDIA", {"CUDA_VISIBLE_DEVICES"}},
    [VENDOR_AMD] = {"AMD", {"ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"}},
    [VENDOR_INTEL] = {"Intel", {"ZE_AFFINITY_MASK"}},
};

const char *gpu_vendor_name(enum gpu_vendor vendor)
{
    return vendors[vendor].name;
}

const char *const *gpu_vendor_variables(enum gpu_vendor vendor)
{
    return vendors[vendor].variables;
}

static struct device own_copy(struct device device)
{
    device.bus = xstrdup(device.bus);
    device.name = device.name ? xstrdup(device.name) : xasprintf("%d", device.number);
    device.cpus = xstrdup(device.cpus);
    return device;
}

static void free_all(struct device *list, int count)
{
    for (int i = 0; i < count; i++) {
        free((char *)list[i].bus);
        free((char *)list[i].name);
        free((char *)list[i].cpus);
    }
    free(list);
}

void devices_drop_gpus(struct devices *devices)
{
    free_all(devices->gpus, devices->gpu_count);
    devices->gpus = NULL;
    devices->gpu_count = devices->integrated = 0;
}

void devices_add_gpu(struct devices *devices, enum gpu_vendor vendor, struct device gpu)
{
    if (devices->gpu_count && vendor < devices->vendor)
        devices_drop_gpus(devices);
    if (devices->gpu_count == 0)
        devices->vendor = vendor;
    if (vendor == devices->vendor && devices->gpu_count < LIMIT_GPUS)
        *APPEND(devices->gpus, devices->gpu_count) = own_copy(gpu);
}

void devices_add_card(struct devices *devices, struct device card)
{
    *APPEND(devices->cards, devices->card_count) = own_copy(card);
}

static int compare_buses(const void *one, const void *other)
{
    const struct device *a = one, *b = other;
    int order = strcmp(a->bus, b->bus);

    return order ? order : a->number - b->number;
}

void devices_sort(struct devices *devices)
{
    if (devices->gpu_count)
        qsort(devices->gpus, (size_t)devices->gpu_count, sizeof *devices->gpus, compare_buses);
    if (devices->card_count)
        qsort(devices->cards, (size_t)devices->card_count, sizeof *devices->cards, compare_buses);
}

bool is_mig_instance(const struct device *gpu)
{
    return starts_with(gpu->name, "MIG-");
}

int devices_usable_gpus(const struct devices *devices)
{
    int count = 0;

    for (int i = 0; i < devices->gpu_count; i++)
        count += !devices->gpus[i].is_withheld;
    return count;
}

char *devices_selector(const struct devices *devices, int gpu)
{
    for (int i = 0; i < devices->gpu_count; i++)
        if (is_mig_instance(&devices->gpus[i]))
            return xstrdup(devices->gpus[gpu].name);
    return xasprintf("%d", devices->gpus[gpu].number);
}

void devices_copy(struct devices *copy, const struct devices *devices)
{
    *copy = (struct devices){devices->vendor, .integrated = devices->integrated,
                             .is_narrowed = devices->is_narrowed};
    for (int i = 0; i < devices->gpu_count; i++)
        devices_add_gpu(copy, devices->vendor, devices->gpus[i]);
    for (int i = 0; i < devices->card_count; i++)
        devices_add_card(copy, devices->cards[i]);
}

void devices_clear(struct devices *devices)
{
    free_all(devices->gpus, devices->gpu_count);
    free_all(devices->cards, devices->card_count);
    *devices = (struct devices){0};
}
