/* The policies that hold when the user names none, each with its reason for --explain. */
#include "mapper/steps/job.h"

/* Whether a CPU is a core or a hardware thread. A binding or mapping to threads must count threads,
 * or it could use only one of each core. */
static enum level cpu_unit(const struct map_policy *policy)
{
    const struct mapping *mapping = &policy->mapping;
    const struct binding *binding = &policy->binding;

    if (binding->to == BIND_TO_OBJECT && mapping->by != MAP_BY_RANKFILE &&
        (binding->level == LEVEL_HWTHREAD || policy->cpus_per_rank.value > 1))
        return binding->level;
    if ((mapping->by == MAP_BY_OBJECT || mapping->by == MAP_BY_PPR) &&
        mapping->level == LEVEL_HWTHREAD)
        return LEVEL_HWTHREAD;
    return policy->hwthread_cpus.value ? LEVEL_HWTHREAD : LEVEL_CORE;
}

static const char *choose_mapping(const struct map_job *job, struct mapping *mapping)
{
    const struct binding *binding = &job->policy->binding;

    mapping->by = MAP_BY_SLOT;
    if (policy_wants_gpus(job->policy))
        return "ranks go where the GPUs are";
    if (job->width > 1)
        return "each rank takes several CPUs";
    if (binding->to == BIND_TO_NONE)
        return "ranks are not bound";
    mapping->by = MAP_BY_OBJECT;
    mapping->level = binding->to == BIND_TO_OBJECT ? binding->level : job->unit;
    return binding->to == BIND_TO_OBJECT ? "it follows the binding" : "one rank to each CPU";
}

static bool is_hydra_list(const struct host_list *list)
{
    return list && list->count > 0 && is_hydra_entry(&list->entries[0]);
}

static bool wraps_round_list(const struct map_job *job)
{
    const struct map_request *request = job->request;
    const struct mapping *mapping = &job->policy->mapping;

    if (mapping->by != MAP_BY_SLOT && (mapping->by != MAP_BY_OBJECT || mapping->span))
        return false;
    for (int i = 0; i < request->program_count; i++)
        if (is_hydra_list(program_list(request, &request->programs[i])))
            return true;
    return job->policy->per_host.value > 0;
}

static const char *choose_ranking(const struct map_job *job, struct ranking *ranking)
{
    const struct mapping *mapping = &job->policy->mapping;

    if (job->wraps) {
        ranking->by = RANK_BY_LIST;
        return "ranks wrap round a Hydra host list";
    }
    if (mapping->by == MAP_BY_OBJECT)
        ranking->by = mapping->span ? RANK_BY_SPAN : RANK_BY_FILL;
    else
        ranking->by = mapping->by == MAP_BY_NODE ? RANK_BY_NODE : RANK_BY_SLOT;
    return "it follows the mapping";
}

void default_mapping(struct map_job *job)
{
    struct map *map = job->map;
    struct map_policy *policy = &map->policy;
    enum map_by by = policy->mapping.by;

    job->unit = cpu_unit(policy);
    job->width = policy->cpus_per_rank.value > 0 ? policy->cpus_per_rank.value : 1;
    job->must_bind =
        policy->binding.to != BIND_TO_NONE &&
        (policy->binding.to == BIND_TO_OBJECT || policy->binding.overload_allowed ||
         policy->cpus_per_rank.value > 0 || by == MAP_BY_PE_LIST || by == MAP_BY_RANKFILE);
    map->cpu_unit = job->unit;
    map->binding_required = job->must_bind && !policy->binding.if_supported;
    map->binds_to_gpus = policy_wants_gpus(policy) && policy->binding.to != BIND_TO_NONE &&
                         by != MAP_BY_PE_LIST && by != MAP_BY_RANKFILE;
    if (by == MAP_BY_DEFAULT)
        map->why_mapping = choose_mapping(job, &policy->mapping);
    job->wraps = wraps_round_list(job);
    if (by == MAP_BY_RANKFILE && policy->binding.to == BIND_TO_OBJECT) {
        policy->binding.level = job->unit;
        map->why_binding = "the lines name the CPUs, whatever object --bind-to names";
    }
    if (maps_by_lines(policy)) {
        policy->ranking = (struct ranking){.by = RANK_BY_LIST};
        map->why_ranking = "the lines fix the numbers, whatever --rank-by says";
    } else if (policy->ranking.by == RANK_BY_DEFAULT) {
        map->why_ranking = choose_ranking(job, &policy->ranking);
    }
}

static const char *choose_binding(const struct map_job *job, struct binding *binding,
                                  int rank_count)
{
    const struct mapping *mapping = &job->policy->mapping;

    binding->level = job->unit;
    if (job->map->binds_to_gpus && !job->must_bind)
        return "an equal share of the CPUs beside each rank's GPUs";
    if (job->policy->cpus_per_rank.value > 0)
        return "PE gives each rank its own CPUs";
    if (mapping->by == MAP_BY_PE_LIST || mapping->by == MAP_BY_RANKFILE)
        return "the mapping names the CPUs";
    if (mapping->by == MAP_BY_OBJECT ||
        (mapping->by == MAP_BY_PPR && mapping->level != LEVEL_NODE)) {
        binding->level = mapping->level;
        return "it follows the mapping";
    }
    if (mapping->by == MAP_BY_SEQ && job->request->programs[0].rank_count == 0)
        return "seq without -n binds to CPUs";
    if (rank_count <= 2)
        return "the mapping names no object, and there are at most 2 ranks";
    binding->level = LEVEL_NUMA;
    return "the mapping names no object, and there are more than 2 ranks";
}

void default_binding(struct map_job *job, int rank_count)
{
    struct binding *binding = &job->map->policy.binding;

    if (binding->to != BIND_TO_DEFAULT)
        return;
    binding->to = BIND_TO_OBJECT;
    binding->if_supported |= !job->must_bind;
    job->map->why_binding = choose_binding(job, binding, rank_count);
}

const char *why_count(const struct map_job *job)
{
    switch (job->policy->mapping.by) {
    case MAP_BY_SEQ:
    case MAP_BY_RANKFILE:
        return "one for each line";
    case MAP_BY_PPR:
        return "the whole ppr pattern";
    case MAP_BY_PE_LIST:
        return "one for each CPU in the list";
    default:
        if (policy_wants_gpus(job->policy))
            return "as many as the GPUs and any stated slots allow";
        return job->width > 1 ? "as many as the CPUs and slots hold"
                              : "one for each slot, or each mention of a bare name in --host";
    }
}
