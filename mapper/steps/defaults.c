/* The policies that hold when the user names none, each with its reason for --explain. */
#include <sys/param.h>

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
    const struct binding *binding = &job->policy.binding;

    mapping->by = MAP_BY_SLOT;
    if (policy_wants_gpus(&job->policy))
        return "ranks go where the GPUs are";
    if (binds_by_position(&job->policy))
        return "the binding names the CPUs";
    /* A ranking that is stated may need the objects of the usual default. */
    if (job->width > 1 && !(job->group->binds_threads && job->policy.ranking.by))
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
    const struct mapping *mapping = &job->policy.mapping;

    if (mapping->by != MAP_BY_SLOT && (mapping->by != MAP_BY_OBJECT || mapping->span))
        return false;
    for (int i = 0; i < job->group->program_count; i++)
        if (is_hydra_list(program_list(request, &request->programs[job->group->first_program + i])))
            return true;
    return job->policy.per_host.value > 0;
}

static const char *choose_ranking(const struct map_job *job, struct ranking *ranking)
{
    const struct mapping *mapping = &job->policy.mapping;

    if (job->wraps) {
        ranking->by = RANK_BY_LIST;
        return "ranks wrap round a Hydra host list";
    }
    if (job->policy.binding.is_hydras && mapping->by == MAP_BY_OBJECT && !mapping->span) {
        ranking->by = RANK_BY_SLOT;
        return "Hydra's OBJECT:N numbers ranks as they are mapped";
    }
    if (mapping->by == MAP_BY_OBJECT)
        ranking->by = mapping->span ? RANK_BY_SPAN : RANK_BY_FILL;
    else
        ranking->by = mapping->by == MAP_BY_NODE ? RANK_BY_NODE : RANK_BY_SLOT;
    return "it follows the mapping";
}

/* PyTorch starts threads, which the default binding would keep on one core. */
static void leave_unbound_for_torch(struct map_policy *policy)
{
    if (policy->stays_unbound.value && !is_stated(&policy->binding.origin) &&
        !policy->cpus_per_rank.value && !policy->threads_per_rank.value &&
        !policy_wants_gpus(policy) && !maps_within_hosts(policy))
        policy->binding = (struct binding){BIND_TO_NONE, .origin = policy->stays_unbound.origin};
}

static bool is_binding_chosen(const struct map_policy *policy)
{
    enum map_by by = policy->mapping.by;

    return policy->binding.to != BIND_TO_NONE &&
           (policy->binding.to != BIND_TO_DEFAULT || policy->binding.overload_allowed ||
            policy->cpus_per_rank.value > 0 || by == MAP_BY_PE_LIST || by == MAP_BY_RANKFILE);
}

/* OMP_NUM_THREADS widens only the default binding. --threads-per-rank also widens one to CPUs. */
static bool binds_threads(const struct map_job *job)
{
    const struct map_policy *policy = &job->policy;
    const struct binding *binding = &policy->binding;

    if (policy->cpus_per_rank.value > 0 || policy->mapping.by == MAP_BY_RANKFILE)
        return false;
    if (policy->threads_per_rank.value == 0)
        return job->group->threads > 1 && binding->to == BIND_TO_DEFAULT && !job->group->is_chosen;
    return binding->to == BIND_TO_DEFAULT ||
           (binding->to == BIND_TO_OBJECT && binding->level <= LEVEL_CORE);
}

bool counts_threads(const struct map_job *job)
{
    const struct map_policy *policy = &job->policy;

    return policy->threads_per_rank.value > 0 && policy->cpus_per_rank.value == 0 &&
           policy->mapping.by != MAP_BY_RANKFILE && policy->mapping.by != MAP_BY_PE_LIST;
}

static void describe_binding(struct map_job *job)
{
    struct map_group *group = job->group;
    const struct map_policy *policy = &job->policy;
    enum map_by by = policy->mapping.by;

    /* The option sets the variable, but a program's own value for that replaces it. */
    if (group->threads == 0)
        group->threads = policy->threads_per_rank.value;
    group->is_chosen = is_binding_chosen(policy);
    group->binding_required = group->is_chosen && !policy->binding.if_supported;
    group->binds_threads = binds_threads(job);
    group->binds_to_gpus = policy_wants_gpus(policy) && policy->binding.to != BIND_TO_NONE &&
                           !binds_by_position(policy) && by != MAP_BY_PE_LIST &&
                           by != MAP_BY_RANKFILE;
    group->cpu_unit = job->unit = cpu_unit(policy);
    job->width = group->binds_threads ? group->threads : MAX(1, policy->cpus_per_rank.value);
}

void default_mapping(struct map_job *job)
{
    struct map_group *group = job->group;
    struct map_policy *policy = &job->policy;

    leave_unbound_for_torch(policy);
    describe_binding(job);
    if (policy->mapping.by == MAP_BY_DEFAULT)
        group->why_mapping = choose_mapping(job, &policy->mapping);
    job->wraps = wraps_round_list(job);
    if (policy->mapping.by == MAP_BY_RANKFILE && policy->binding.to == BIND_TO_OBJECT) {
        policy->binding.level = job->unit;
        group->why_binding = "the lines name the CPUs, whatever object --bind-to names";
    }
    if (maps_by_lines(policy)) {
        policy->ranking = (struct ranking){.by = RANK_BY_LIST};
        group->why_ranking = "the lines fix the numbers, whatever --rank-by says";
    } else if (policy->ranking.by == RANK_BY_DEFAULT) {
        group->why_ranking = choose_ranking(job, &policy->ranking);
    }
}

static const char *choose_binding(const struct map_job *job, struct binding *binding,
                                  int rank_count)
{
    const struct mapping *mapping = &job->policy.mapping;

    binding->level = job->unit;
    if (job->group->binds_to_gpus && !job->group->is_chosen)
        return "an equal share of the CPUs beside each rank's GPUs";
    if (job->policy.cpus_per_rank.value > 0)
        return "PE gives each rank its own CPUs";
    if (job->group->binds_threads)
        return "a CPU for each thread of OMP_NUM_THREADS";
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
    struct binding *binding = &job->policy.binding;

    if (binding->to != BIND_TO_DEFAULT)
        return;
    binding->to = BIND_TO_OBJECT;
    binding->if_supported |= !job->group->is_chosen;
    job->group->why_binding = choose_binding(job, binding, rank_count);
}

const char *why_count(const struct map_job *job)
{
    switch (job->policy.mapping.by) {
    case MAP_BY_SEQ:
    case MAP_BY_RANKFILE:
        return "one for each line";
    case MAP_BY_PPR:
        return "the whole ppr pattern";
    case MAP_BY_PE_LIST:
        return "one for each CPU in the list";
    default:
        if (policy_wants_gpus(&job->policy))
            return "as many as the GPUs and any stated slots allow";
        return job->policy.cpus_per_rank.value > 1 || counts_threads(job)
                   ? "as many as the CPUs and slots hold"
                   : "one for each slot, or each mention of a bare name in --host";
    }
}
