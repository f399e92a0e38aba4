#include "hnp/run/visible_gpus.h"

#include <string.h>

#include "util/alloc.h"

/* Adds `name` to the list unless it is there, and returns its index. */
static int show(struct strv *shown, const char *name)
{
    for (int i = 0; i < shown->count; i++)
        if (strcmp(shown->items[i], name) == 0)
            return i;
    strv_add(shown, name);
    return shown->count - 1;
}

/* Lists all GPUs, so that a rank's first GPU has its local rank as index, unless ranks share
 * GPUs. */
static void show_all(struct strv *shown, const struct plan_message *plan)
{
    for (int i = 0; i < plan->rank_count; i++)
        show(shown, plan->gpu_names.items[plan->ranks[i].gpus.items[0]]);
    for (int i = 0; i < plan->gpu_names.count; i++)
        if (plan->gpu_names.items[i][0])
            show(shown, plan->gpu_names.items[i]);
}

static void add_variables(const struct plan_message *plan, struct plan_rank *rank)
{
    CLEANUP(strv_clear) struct strv shown = {0}, places = {0};

    if (plan->shows_all_gpus)
        show_all(&shown, plan);
    for (int i = 0; i < rank->gpus.count; i++)
        strv_take(&places,
                  xasprintf("%d", show(&shown, plan->gpu_names.items[rank->gpus.items[i]])));
    env_set_list(&rank->variables, gpu_vendor_variables(plan->gpu_vendor)[0], &shown, ",");
    env_set_list(&rank->variables, "MUSTER_GPUS", &places, ",");
}

void visible_gpus_add(struct plan_message *plan, const struct devices *devices,
                      const struct run_spec *spec)
{
    for (int i = 0; i < devices->gpu_count; i++)
        strv_add(&plan->gpu_names, devices->gpus[i].is_withheld ? "" : devices->gpus[i].name);
    plan->gpu_vendor = devices->vendor;
    plan->shows_all_gpus =
        devices->gpu_count &&
        (spec->visible_gpus == GPUS_DEFAULT ? spec->torch : spec->visible_gpus == GPUS_ALL);
    for (int i = 0; i < plan->rank_count; i++)
        if (plan->ranks[i].gpus.count)
            add_variables(plan, &plan->ranks[i]);
}
