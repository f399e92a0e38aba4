#include "keeper/run/gpu_variables.h"

#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"

static const char *const names[] = {
    "ASCEND_RT_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES",   "GPU_DEVICE_ORDINAL",
    "HABANA_VISIBLE_DEVICES",    "HABANA_VISIBLE_MODULES", "HIP_VISIBLE_DEVICES",
    "NEURON_RT_VISIBLE_CORES",   "NVIDIA_VISIBLE_DEVICES", "ONEAPI_DEVICE_SELECTOR",
    "ROCR_VISIBLE_DEVICES",      "SLURM_GPUS_ON_NODE",     "SLURM_JOB_GPUS",
    "SLURM_STEP_GPUS",           "ZE_AFFINITY_MASK",
};

static bool has_uuid(const char *list)
{
    return strstr(list, "GPU-") || strstr(list, "MIG-");
}

void gpu_variables_restore(struct strv *env, const struct strv *own, const struct strv *sent,
                           bool is_local)
{
    bool is_grant = env_get(sent, "SLURM_JOB_GPUS") || env_get(sent, "SLURM_STEP_GPUS");

    for (int i = 0; i < COUNT_OF(names); i++) {
        const char *here = env_get(own, names[i]), *there = env_get(sent, names[i]);

        if (here)
            env_set(env, names[i], here);
        else if (there && !is_local && (is_grant || has_uuid(there)))
            env_unset(env, names[i]);
    }
}

void gpu_variables_add_job(struct strv *env, const struct plan_message *plan)
{
    for (const char *const *name = gpu_vendor_variables(plan->gpu_vendor); *name; name++)
        env_unset(env, *name);
    env_unset(env, "GPU_DEVICE_ORDINAL");
    if (plan->gpu_vendor == VENDOR_NVIDIA &&
        !starts_with(plan->gpu_names.items[plan->ranks[0].gpus.items[0]], "GPU-"))
        env_set(env, "CUDA_DEVICE_ORDER", "PCI_BUS_ID");
    if (plan->gpu_vendor == VENDOR_INTEL) {
        env_set(env, "ZE_FLAT_DEVICE_HIERARCHY", "COMPOSITE");
        env_set(env, "ZE_ENABLE_PCI_ID_DEVICE_ORDER", "1");
    }
}

/* Returns its place. */
static int show(struct strv *shown, const char *name)
{
    for (int i = 0; i < shown->count; i++)
        if (strcmp(shown->items[i], name) == 0)
            return i;
    strv_add(shown, name);
    return shown->count - 1;
}

/* Each rank's first GPU comes at its local rank, unless ranks share them. */
static void show_all(struct strv *shown, const struct plan_message *plan)
{
    for (int i = 0; i < plan->rank_count; i++)
        show(shown, plan->gpu_names.items[plan->ranks[i].gpus.items[0]]);
    for (int i = 0; i < plan->gpu_names.count; i++)
        if (plan->gpu_names.items[i][0])
            show(shown, plan->gpu_names.items[i]);
}

void gpu_variables_add_rank(struct strv *env, const struct plan_message *plan,
                            const struct plan_rank *rank, struct ints *own)
{
    struct strv shown = {0}, numbers = {0};

    if (plan->shows_all_gpus)
        show_all(&shown, plan);
    for (int i = 0; i < rank->gpus.count; i++) {
        int place = *APPEND(own->items, own->count) =
            show(&shown, plan->gpu_names.items[rank->gpus.items[i]]);

        strv_take(&numbers, xasprintf("%d", place));
    }
    char *joined = strv_join(&shown, ","), *list = strv_join(&numbers, ",");

    env_set(env, gpu_vendor_variables(plan->gpu_vendor)[0], joined);
    env_set(env, "MUSTER_GPUS", list);
    free(list);
    free(joined);
    strv_clear(&numbers);
    strv_clear(&shown);
}
