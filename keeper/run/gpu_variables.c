#include "keeper/run/gpu_variables.h"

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

void gpu_variables_clear(struct strv *env, enum gpu_vendor vendor)
{
    for (const char *const *name = gpu_vendor_variables(vendor); *name; name++)
        env_unset(env, *name);
    env_unset(env, "GPU_DEVICE_ORDINAL");
}
