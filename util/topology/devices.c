#include "util/topology/devices.h"

#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"
#include "util/limits.h"
#include "util/ranges.h"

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

void devices_add_gpu(struct devices *devices, enum gpu_vendor vendor, struct device gpu)
{
    if (devices->gpu_count && vendor < devices->vendor) {
        free_all(devices->gpus, devices->gpu_count);
        devices->gpus = NULL;
        devices->gpu_count = 0;
    }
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

/* An item is a place in `visible`, maybe with a tile after a dot, or the start of a UUID. */
static int find_item(const struct devices *devices, const struct ints *visible, const char *item)
{
    char *end;
    long place = strtol(item, &end, 10);

    if (end > item && (*end == '\0' || *end == '.'))
        return place >= 0 && place < visible->count ? visible->items[place] : -1;
    for (int i = 0; i < visible->count; i++)
        if (starts_with(devices->gpus[visible->items[i]].name, item))
            return visible->items[i];
    return -1;
}

/* The kernel's files do not say which GPU a MIG instance is part of, so each counts as one more. */
static int add_instance(struct devices *devices, const char *name)
{
    for (int i = 0; i < devices->gpu_count; i++)
        if (strcmp(devices->gpus[i].name, name) == 0)
            return i;
    if (devices->gpu_count == 0 || devices->gpu_count == LIMIT_GPUS)
        return -1;
    devices_add_gpu(devices, devices->vendor, (struct device){"", name, "", -1, false});
    return devices->gpu_count - 1;
}

/* As for CUDA, an item that names nothing ends the list. */
static void choose(struct devices *devices, struct ints *visible, const char *list)
{
    struct ints chosen = {0};
    CLEANUP(strv_clear) struct strv items = {0};

    strv_split(&items, list, ", ");
    for (int i = 0, index = 0; i < items.count && index >= 0; i++) {
        index = starts_with(items.items[i], "MIG-") ? add_instance(devices, items.items[i])
                                                    : find_item(devices, visible, items.items[i]);
        if (index >= 0)
            *APPEND(chosen.items, chosen.count) = index;
    }
    free(visible->items);
    *visible = chosen;
}

void devices_narrow(struct devices *devices, const struct strv *env)
{
    CLEANUP(ints_clear) struct ints visible = {0};
    int lists = 0;

    for (int number = 0; number < devices->gpu_count; number++)
        for (int i = 0; i < devices->gpu_count; i++)
            if (devices->gpus[i].number == number)
                *APPEND(visible.items, visible.count) = i;
    /* For AMD, CUDA_VISIBLE_DEVICES counts only if HIP_VISIBLE_DEVICES is not set. */
    for (const char *const *name = gpu_vendor_variables(devices->vendor); *name; name++) {
        if (env_get(env, *name) &&
            !(name - gpu_vendor_variables(devices->vendor) == 2 && env_get(env, name[-1]))) {
            choose(devices, &visible, env_get(env, *name));
            lists++;
        }
    }
    ints_make_set(&visible);
    for (int i = 0; lists && i < devices->gpu_count; i++)
        devices->gpus[i].is_withheld |= !ints_set_has(&visible, i);
    devices->is_narrowed |= lists > 0;
}

void devices_copy(struct devices *copy, const struct devices *devices)
{
    *copy = (struct devices){devices->vendor, .is_narrowed = devices->is_narrowed};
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
