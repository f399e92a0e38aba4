/* Checks that a policy's settings go together, and lets one policy override another. */
#include "mapper/policy/policy.h"

#include <stdlib.h>

#include "util/alloc.h"

static void mapping_copy(struct mapping *copy, const struct mapping *mapping)
{
    *copy = *mapping;
    copy->pe_list = (struct ints){0};
    for (int i = 0; i < mapping->pe_list.count; i++)
        *APPEND(copy->pe_list.items, copy->pe_list.count) = mapping->pe_list.items[i];
    copy->file = xstrdup(mapping->file);
    copy->lines = (struct host_list){0};
    host_list_add_all(&copy->lines, &mapping->lines);
    copy->cpus = (struct strv){0};
    strv_add_all(&copy->cpus, &mapping->cpus);
}

static void mapping_clear(struct mapping *mapping)
{
    free(mapping->pe_list.items);
    free(mapping->file);
    host_list_clear(&mapping->lines);
    strv_clear(&mapping->cpus);
    *mapping = (struct mapping){0};
}

void policy_copy(struct map_policy *copy, const struct map_policy *policy)
{
    *copy = *policy;
    mapping_copy(&copy->mapping, &policy->mapping);
    copy->binding.sets = xstrdup(policy->binding.sets);
}

void policy_clear(struct map_policy *policy)
{
    mapping_clear(&policy->mapping);
    free(policy->binding.sets);
    *policy = (struct map_policy){0};
}

bool maps_within_hosts(const struct map_policy *policy)
{
    enum map_by by = policy->mapping.by;

    return by == MAP_BY_OBJECT || by == MAP_BY_RANKFILE || by == MAP_BY_PE_LIST ||
           (by == MAP_BY_PPR && policy->mapping.level != LEVEL_NODE);
}

static bool binds_beyond_cpus(const struct binding *binding)
{
    return binding->to == BIND_TO_OBJECT ? binding->level > LEVEL_CORE
                                         : binding->to != BIND_TO_DEFAULT;
}

static bool pe_clashes_with_binding(const struct map_policy *policy)
{
    return policy->cpus_per_rank.value > 1 && binds_beyond_cpus(&policy->binding);
}

static bool pe_clashes_with_mapping(const struct map_policy *policy)
{
    const struct mapping *mapping = &policy->mapping;

    return policy->cpus_per_rank.value > 1 &&
           (mapping->by == MAP_BY_RANKFILE ||
            (mapping->by == MAP_BY_OBJECT && mapping->level == LEVEL_HWTHREAD));
}

static bool list_clashes_with_binding(const struct map_policy *policy)
{
    return policy->mapping.by == MAP_BY_PE_LIST && binds_beyond_cpus(&policy->binding);
}

static bool unbinds_rankfile(const struct map_policy *policy)
{
    return policy->mapping.by == MAP_BY_RANKFILE && policy->binding.to == BIND_TO_NONE;
}

static bool ranking_lacks_objects(const struct map_policy *policy)
{
    const struct ranking *ranking = &policy->ranking;

    if (ranking->has_level || (ranking->by != RANK_BY_FILL && ranking->by != RANK_BY_SPAN))
        return false;
    switch (policy->mapping.by) {
    case MAP_BY_DEFAULT:
        return policy->binding.to == BIND_TO_NONE || policy->cpus_per_rank.value > 1;
    case MAP_BY_PPR:
        return policy->mapping.level == LEVEL_NODE;
    case MAP_BY_SLOT:
    case MAP_BY_NODE:
    case MAP_BY_PE_LIST:
        return true;
    default:
        return false;
    }
}

int policy_check(const struct map_policy *policy, struct error *err)
{
    const struct map_setting *pe = &policy->cpus_per_rank;

    if (pe_clashes_with_binding(policy))
        return fail(err, "PE=%d (%s) binds each rank to CPUs; make %s core or hwthread, or drop it",
                    pe->value, pe->origin.text, policy->binding.origin.text);
    if (pe_clashes_with_mapping(policy))
        return fail(err, "PE=%d (%s) does not go with a mapping by %s; use --map-by slot:PE=%d",
                    pe->value, pe->origin.text,
                    policy->mapping.by == MAP_BY_RANKFILE ? "rankfile" : "hwthread", pe->value);
    if (list_clashes_with_binding(policy))
        return fail(err,
                    "a CPU list (%s) binds ranks to CPUs; make %s core or hwthread, or drop it",
                    policy->mapping.origin.text, policy->binding.origin.text);
    if (policy->mapping.by == MAP_BY_RANKFILE && binds_by_position(policy))
        return fail(err, "%s and %s both name each rank's CPUs; keep one",
                    policy->mapping.origin.text, policy->binding.origin.text);
    if (ranking_lacks_objects(policy))
        return fail(err, "%s %s needs objects to go by; add a mapping such as --map-by package",
                    policy->ranking.origin.text,
                    policy->ranking.by == RANK_BY_FILL ? "fill" : "span");
    if (policy->gpus_per_rank.value > 1 &&
        (policy->mapping.per_gpu > 1 || policy->mapping.shares_gpus))
        return fail(err, "%s gives each rank several GPUs, and %s has ranks share one; keep one",
                    policy->gpus_per_rank.origin.text, policy->mapping.origin.text);
    if (policy_wanted_file(policy))
        return fail(err, "%s: %s has not been read", policy->mapping.origin.text,
                    policy->mapping.file);
    return 0;
}

static void override_setting(struct map_setting *setting, const struct map_setting *stronger)
{
    if (is_stated(&stronger->origin))
        *setting = *stronger;
}

/* Whether `stronger` chooses the CPUs in a way that a weaker source's binding would spoil. */
static bool displaces_binding(const struct map_policy *policy, const struct map_policy *stronger)
{
    bool has_mapping = stronger->mapping.by != MAP_BY_DEFAULT;

    if (stronger->cpus_per_rank.value > 1 || stronger->threads_per_rank.value > 0)
        return binds_beyond_cpus(&policy->binding);
    if (binds_by_position(policy))
        return maps_within_hosts(stronger) || policy_wants_gpus(stronger);
    return has_mapping && (list_clashes_with_binding(policy) || unbinds_rankfile(policy));
}

/* Drops the weaker policy's settings that conflict with `stronger`. A conflict within one policy is
 * left for policy_check() to refuse. */
static void resolve_clashes(struct map_policy *policy, const struct map_policy *stronger)
{
    bool mapping = stronger->mapping.by != MAP_BY_DEFAULT;
    bool binding = is_stated(&stronger->binding.origin);
    bool pe = is_stated(&stronger->cpus_per_rank.origin);

    if (!pe && ((binding && pe_clashes_with_binding(policy)) || stronger->threads_per_rank.value))
        policy->cpus_per_rank = (struct map_setting){0};
    if (!mapping &&
        ((binding && list_clashes_with_binding(policy)) || (pe && pe_clashes_with_mapping(policy))))
        policy->mapping = (struct mapping){0};
    if (!binding && displaces_binding(policy, stronger))
        policy->binding = (struct binding){0};
    if (!is_stated(&stronger->ranking.origin) && (mapping || binding || pe) &&
        ranking_lacks_objects(policy))
        policy->ranking = (struct ranking){0};
}

static void override_settings(struct map_policy *policy, const struct map_policy *stronger)
{
    override_setting(&policy->cpus_per_rank, &stronger->cpus_per_rank);
    override_setting(&policy->threads_per_rank, &stronger->threads_per_rank);
    override_setting(&policy->gpus_per_rank, &stronger->gpus_per_rank);
    override_setting(&policy->sees_all_gpus, &stronger->sees_all_gpus);
    override_setting(&policy->hwthread_cpus, &stronger->hwthread_cpus);
    override_setting(&policy->no_local, &stronger->no_local);
    override_setting(&policy->stays_unbound, &stronger->stays_unbound);
    override_setting(&policy->oversubscribe, &stronger->oversubscribe);
    override_setting(&policy->hwthread_slots, &stronger->hwthread_slots);
    override_setting(&policy->inherit, &stronger->inherit);
    override_setting(&policy->per_host, &stronger->per_host);
}

struct map_policy policy_combine(const struct map_policy *weaker, const struct map_policy *stronger)
{
    struct map_policy policy = *weaker;

    /* -ppn replaces a ppr, as both say how many ranks a host takes. PE=n goes with the mapping that
     * it was given for. */
    if (stronger->mapping.by != MAP_BY_DEFAULT ||
        (is_stated(&stronger->per_host.origin) && policy.mapping.by == MAP_BY_PPR)) {
        policy.mapping = stronger->mapping;
        policy.cpus_per_rank = (struct map_setting){0};
    }
    policy.mapping.span |= stronger->mapping.span;
    policy.mapping.ordered |= stronger->mapping.ordered;
    if (is_stated(&stronger->ranking.origin))
        policy.ranking = stronger->ranking;
    if (is_stated(&stronger->binding.origin))
        policy.binding = stronger->binding;
    if (is_stated(&stronger->gpus_per_rank.origin) && stronger->mapping.per_gpu == 0) {
        policy.mapping.per_gpu = 0;
        policy.mapping.shares_gpus = false;
    }
    if (stronger->mapping.per_gpu > 1 || stronger->mapping.shares_gpus)
        policy.gpus_per_rank = (struct map_setting){0};
    override_settings(&policy, stronger);
    resolve_clashes(&policy, stronger);
    return policy;
}

void policy_override(struct map_policy *policy, const struct map_policy *stronger)
{
    struct map_policy weaker = *policy, combined = policy_combine(&weaker, stronger);

    policy_copy(policy, &combined);
    policy_clear(&weaker);
}

/* A ppr loses its count and keeps its object: "-N 2" spreads children over the hosts. */
static struct mapping inherited_mapping(const struct mapping *run)
{
    struct mapping child = {run->by,
                            run->level,
                            .per_gpu = run->per_gpu,
                            .span = run->span,
                            .shares_gpus = run->shares_gpus,
                            .origin = run->origin};

    switch (run->by) {
    case MAP_BY_PPR:
        child.by = run->level == LEVEL_NODE ? MAP_BY_NODE : MAP_BY_OBJECT;
        child.span = run->level != LEVEL_NODE;
        return child;
    case MAP_BY_SEQ:
    case MAP_BY_RANKFILE:
    case MAP_BY_PE_LIST:
        return (struct mapping){0};
    default:
        return child;
    }
}

void policy_for_spawn(struct map_policy *child, const struct map_policy *run,
                      const struct map_policy *info)
{
    *child = *run;
    child->mapping = inherited_mapping(&run->mapping);
    child->per_host = (struct map_setting){0};
    if (binds_by_position(run))
        child->binding = (struct binding){0};
    if (ranking_lacks_objects(child))
        child->ranking = (struct ranking){0};
    if (is_stated(&run->inherit.origin) && run->inherit.value == 0)
        *child = (struct map_policy){.sees_all_gpus = run->sees_all_gpus,
                                     .oversubscribe = run->oversubscribe};
    if (info)
        policy_override(child, info);
}
