#include "hnp/run/visible_gpus.h"

#include <string.h>

#include "util/alloc.h"

/* An inherited list such as CUDA_VISIBLE_DEVICES applies only on hosts whose ranks would get it:
 * see keeper/run/gpu_variables.h. */
void visible_gpus_find(struct devices *devices, const struct host *host,
                       const struct run_spec *spec)
{
    const struct devices *described = host->topology->described_devices;

    devices_copy(devices, described ? described : &host->devices);
    const char *inherited = env_get(&spec->inherited, gpu_vendor_variables(devices->vendor)[0]);
    bool is_heads_own = env_get(&spec->inherited, "SLURM_JOB_GPUS") ||
                        env_get(&spec->inherited, "SLURM_STEP_GPUS") ||
                        (inherited && strchr(inherited, '-'));

    if (!devices->is_narrowed && (host_is_local(host) || !is_heads_own))
        devices_narrow(devices, &spec->inherited);
    devices_narrow(devices, &spec->run_env);
}

static int place_of(const struct ints *shown, int gpu)
{
    for (int i = 0; i < shown->count; i++)
        if (shown->items[i] == gpu)
            return i;
    return -1;
}

static void show(struct ints *shown, int gpu)
{
    if (place_of(shown, gpu) < 0)
        *APPEND(shown->items, shown->count) = gpu;
}

/* Lists all whole GPUs, so that the rank's first has its local rank as index, modulo their number.
 * Unless ranks share GPUs or some have none, all ranks get the same list. */
static void show_all(struct ints *shown, const struct plan_message *plan,
                     const struct devices *devices, const struct plan_rank *rank)
{
    CLEANUP(ints_clear) struct ints order = {0};

    for (int i = 0; i < plan->rank_count; i++)
        if (plan->ranks[i].gpus.count &&
            !is_mig_instance(&devices->gpus[plan->ranks[i].gpus.items[0]]))
            show(&order, plan->ranks[i].gpus.items[0]);
    for (int i = 0; i < devices->gpu_count; i++)
        if (!devices->gpus[i].is_withheld && !is_mig_instance(&devices->gpus[i]))
            show(&order, i);
    int own = place_of(&order, rank->gpus.items[0]);

    for (int i = 0; i < order.count; i++)
        show(shown,
             order.items[(own + order.count - rank->local_rank % order.count + i) % order.count]);
}

/* These make the vendor's library count GPUs as their numbers do. */
static void add_order(struct strv *variables, enum gpu_vendor vendor)
{
    if (vendor == VENDOR_NVIDIA)
        env_set(variables, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    if (vendor == VENDOR_INTEL) {
        env_set(variables, "ZE_FLAT_DEVICE_HIERARCHY", "FLAT");
        env_set(variables, "ZE_ENABLE_PCI_ID_DEVICE_ORDER", "0");
    }
}

static void add_variables(const struct plan_message *plan, const struct devices *devices,
                          struct plan_rank *rank, bool sees_all)
{
    CLEANUP(ints_clear) struct ints shown = {0};
    CLEANUP(strv_clear) struct strv names = {0}, places = {0};

    if (sees_all)
        show_all(&shown, plan, devices, rank);
    for (int i = 0; i < rank->gpus.count; i++)
        show(&shown, rank->gpus.items[i]);
    if (devices->vendor == VENDOR_INTEL) /* Level Zero ignores the order of its mask */
        ints_make_set(&shown);
    for (int i = 0; i < shown.count; i++)
        strv_add(&names, plan->gpu_names.items[shown.items[i]]);
    for (int i = 0; i < rank->gpus.count; i++)
        strv_take(&places, xasprintf("%d", place_of(&shown, rank->gpus.items[i])));
    env_set_list(&rank->variables, gpu_vendor_variables(devices->vendor)[0], &names, ",");
    env_set_list(&rank->variables, "MUSTER_GPUS", &places, ",");
    add_order(&rank->variables, devices->vendor);
}

void visible_gpus_add(struct plan_message *plan, const struct map *map, int host_index,
                      bool is_torch)
{
    const struct devices *devices = &map->hosts[host_index].devices;

    for (int i = 0; i < devices->gpu_count; i++)
        strv_take(&plan->gpu_names,
                  devices->gpus[i].is_withheld ? xstrdup("") : devices_selector(devices, i));
    plan->gpu_vendor = devices->vendor;
    for (struct plan_rank *rank = plan->ranks; rank < plan->ranks + plan->rank_count; rank++) {
        const struct map_setting *all =
            &map->groups[map->ranks[rank->rank].group].policy.sees_all_gpus;

        if (rank->gpus.count == 0)
            continue;
        /* CUDA gives a process only the first MIG instance of a list. */
        bool sees_all = (is_stated(&all->origin) ? all->value : is_torch) &&
                        !is_mig_instance(&devices->gpus[rank->gpus.items[0]]);

        plan->shows_all_gpus |= sees_all;
        add_variables(plan, devices, rank, sees_all);
    }
}
