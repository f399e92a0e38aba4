/* Reads the variables, such as CUDA_VISIBLE_DEVICES, by which a scheduler or a user has chosen
 * among a host's GPUs. A list of "visible" ones has their indexes, in the library's order. */
#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"
#include "util/limits.h"
#include "util/ranges.h"
#include "util/topology/devices.h"

enum {
    NO_GPU = -1,
    LEFT_OUT = -2, /* an integrated GPU, which has a number but no entry */
};

static int gpu_numbered(const struct devices *devices, int number)
{
    for (int i = 0; i < devices->gpu_count; i++)
        if (devices->gpus[i].number == number && !is_mig_instance(&devices->gpus[i]))
            return i;
    return NO_GPU;
}

/* Level Zero puts integrated GPUs last, unless it is told to go by PCI address. */
static void list_visible(const struct devices *devices, const struct strv *env,
                         struct ints *visible)
{
    const char *order = env_get(env, "ZE_ENABLE_PCI_ID_DEVICE_ORDER");
    int left_out = devices->integrated;

    for (; devices->vendor == VENDOR_INTEL && order && strcmp(order, "1") == 0 && left_out;
         left_out--)
        *APPEND(visible->items, visible->count) = LEFT_OUT;
    for (int number = 0;; number++) {
        int gpu = gpu_numbered(devices, number);

        if (gpu == NO_GPU && left_out-- == 0)
            return;
        *APPEND(visible->items, visible->count) = gpu == NO_GPU ? LEFT_OUT : gpu;
    }
}

/* An item is a place in `visible`, or the start of a UUID. */
static int find_item(const struct devices *devices, const struct ints *visible, const char *item)
{
    int place;

    if (visible->count > 0 && parse_int(item, 0, visible->count - 1, &place))
        return visible->items[place];
    for (int i = 0; starts_with(item, "GPU-") && i < visible->count; i++)
        if (visible->items[i] >= 0 && starts_with(devices->gpus[visible->items[i]].name, item))
            return visible->items[i];
    return NO_GPU;
}

/* A MIG instance that was not found counts as one more GPU, with no known place. */
static int find_instance(struct devices *devices, const char *name)
{
    for (int i = 0; i < devices->gpu_count; i++)
        if (strcmp(devices->gpus[i].name, name) == 0)
            return i;
    if (devices->gpu_count == 0 || devices->gpu_count == LIMIT_GPUS)
        return NO_GPU;
    devices_add_gpu(devices, devices->vendor, (struct device){"", name, "", -1, false});
    return devices->gpu_count - 1;
}

/* As for CUDA, an item that names nothing ends the list. */
static void choose(struct devices *devices, const struct ints *visible, const struct strv *items,
                   struct ints *chosen)
{
    for (int i = 0; i < items->count; i++) {
        int gpu = starts_with(items->items[i], "MIG-")
                      ? find_instance(devices, items->items[i])
                      : find_item(devices, visible, items->items[i]);

        if (gpu == NO_GPU)
            return;
        *APPEND(chosen->items, chosen->count) = gpu;
    }
}

/* In ZE_AFFINITY_MASK, CARD.TILE names a tile. A bare number counts tiles, or cards if the
 * hierarchy is COMPOSITE. An empty mask hides nothing. */
static void choose_tiles(const struct devices *devices, const struct ints *visible,
                         const struct strv *items, bool counts_cards, struct ints *chosen)
{
    const int *gpus = visible->items;

    for (int i = 0, card = -1, tile = 0; i < visible->count; i++) {
        bool is_same_card = i > 0 && gpus[i] >= 0 && gpus[i - 1] >= 0 &&
                            strcmp(devices->gpus[gpus[i]].bus, devices->gpus[gpus[i - 1]].bus) == 0;

        card += !is_same_card;
        tile = is_same_card ? tile + 1 : 0;
        CLEANUP_FREE char *bare = xasprintf("%d", counts_cards ? card : i),
                          *dotted = xasprintf("%d.%d", card, tile);

        if (items->count == 0 || strv_has(items, bare) || strv_has(items, dotted))
            *APPEND(chosen->items, chosen->count) = gpus[i];
    }
}

static void apply_list(struct devices *devices, const struct strv *env, const char *list,
                       struct ints *visible)
{
    const char *hierarchy = env_get(env, "ZE_FLAT_DEVICE_HIERARCHY");
    CLEANUP(strv_clear) struct strv items = {0};
    struct ints chosen = {0};

    strv_split(&items, list, ", ");
    if (devices->vendor == VENDOR_INTEL)
        choose_tiles(devices, visible, &items, hierarchy && strcmp(hierarchy, "COMPOSITE") == 0,
                     &chosen);
    else
        choose(devices, visible, &items, &chosen);
    free(visible->items);
    *visible = chosen;
}

/* A GPU that is split by MIG stands for its instances. */
static bool is_visible(const struct devices *devices, const struct ints *visible, int gpu)
{
    const struct device *device = &devices->gpus[gpu];

    return ints_set_has(visible, gpu) ||
           (is_mig_instance(device) && device->number >= 0 &&
            ints_set_has(visible, gpu_numbered(devices, device->number)));
}

void devices_narrow(struct devices *devices, const struct strv *env)
{
    const char *const *names = gpu_vendor_variables(devices->vendor);
    CLEANUP(ints_clear) struct ints visible = {0};
    int lists = 0;

    list_visible(devices, env, &visible);
    /* For AMD, CUDA_VISIBLE_DEVICES counts only if HIP_VISIBLE_DEVICES is not set. */
    for (int i = 0; names[i]; i++) {
        if (env_get(env, names[i]) && !(i == 2 && env_get(env, names[1]))) {
            apply_list(devices, env, env_get(env, names[i]), &visible);
            lists++;
        }
    }
    ints_make_set(&visible);
    for (int i = 0; lists && i < devices->gpu_count; i++)
        devices->gpus[i].is_withheld |= !is_visible(devices, &visible, i);
    devices->is_narrowed |= lists > 0;
}
