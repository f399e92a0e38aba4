/* Why a job does not fit: the arithmetic, and the option that would let it run. */
#include <sys/param.h>

#include "mapper/steps/job.h"
#include "util/alloc.h"

enum {
    HOSTS_SHOWN = 4,
};

/* A sum over hosts that can show its first terms: "n1 4 + n2 4 + 6 more hosts 24". */
struct host_sum {
    struct text text;
    int terms;
    long long total, hidden;
};

static void sum_add(struct host_sum *sum, const struct target *target, int amount)
{
    if (sum->terms == 0)
        text_open(&sum->text);
    if (sum->terms < HOSTS_SHOWN)
        fprintf(sum->text.file, "%s%d on %.100s", sum->terms ? " + " : "", amount,
                target->host->name);
    else
        sum->hidden += amount;
    sum->terms++;
    sum->total += amount;
}

static char *sum_close(struct host_sum *sum)
{
    int more = sum->terms - HOSTS_SHOWN;

    if (more > 0)
        fprintf(sum->text.file, " + %lld on %d more host%s", sum->hidden, more, plural(more));
    return text_close(&sum->text);
}

static bool may_be_hydras(const struct host_list *hostfile)
{
    return hostfile->count > 0 && hostfile->entries[0].syntax == HOSTS_FILE &&
           hostfile->entries[0].has_colon;
}

int refuse_slots(const struct map_job *job, struct target *const *targets, int count, int wanted,
                 struct error *err)
{
    const struct map_setting *oversubscribe = &job->policy.oversubscribe;
    struct host_sum free_slots = {0};
    long long ranks = wanted, in_use = 0;
    bool at_max = true;

    if (count == 0)
        return fail(err, "a program has no host left to run on; name one with --host");
    for (int i = 0; i < count; i++) {
        sum_add(&free_slots, targets[i], targets[i]->most);
        ranks += targets[i]->placed;
        in_use += targets[i]->host->slots_in_use;
        at_max &= may_oversubscribe(job, targets[i]);
    }
    CLEANUP_FREE char *terms = sum_close(&free_slots);
    error_set(err, "not enough slots: %lld rank%s for %lld %sslot%s (%s", ranks, plural(ranks),
              free_slots.total, in_use ? "free " : "", plural(free_slots.total), terms);
    if (in_use > 0)
        error_set(err, "%s, with %lld in use", err->text, in_use);
    if (counts_threads(job))
        error_set(err, "%s, at %d %s%s a rank for %s", err->text, job->group->threads,
                  level_name(job->unit), plural(job->group->threads),
                  job->policy.threads_per_rank.origin.text);
    if (at_max)
        return fail(err, "%s); raise max_slots, name more hosts or ask for fewer ranks", err->text);
    if (is_stated(&oversubscribe->origin))
        return fail(err, "%s); %s forbids more, so ask for fewer ranks or use --oversubscribe",
                    err->text, oversubscribe->origin.text);
    if (may_be_hydras(&job->request->hostfile))
        return fail(err,
                    "%s); to wrap round the file as under Hydra, give it with -f; or ask for fewer "
                    "ranks, or add --oversubscribe",
                    err->text);
    return fail(err, "%s); ask for fewer ranks, name more hosts or add --oversubscribe", err->text);
}

/* Appends advice to an error about too few CPUs. Overloading is not suggested if one rank needs
 * more CPUs than its object or list has. */
static int add_cpu_advice(const struct map_job *job, const struct target *target, struct error *err)
{
    const struct mapping *mapping = &job->policy.mapping;

    if (mapping->by == MAP_BY_PE_LIST && mapping->pe_list.count < job->width)
        return fail(err, "%s; lower PE or list more CPUs", err->text);
    if (target_idle_capacity(job, target) == 0)
        return fail(err, "%s; lower PE%s", err->text,
                    target->level == LEVEL_NODE ? "" : " or map by something larger");
    return fail(err, "%s; ask for fewer ranks, or share CPUs with --bind-to %s:overload-allowed",
                err->text, level_name(job->policy.binding.level));
}

int refuse_binding(const struct map_job *job, const struct target *target, struct error *err)
{
    const struct mapping *mapping = &job->policy.mapping;
    bool patterned = mapping->by == MAP_BY_PPR;
    int ranks = patterned ? MIN(mapping->per_object, target->placed) : target->placed;

    error_set(err, "not enough CPUs: %s has too few free for %d rank%s x %d %s%s",
              target->host->name, ranks, plural(ranks), job->width, level_name(job->unit),
              plural(job->width));
    if (patterned && target->level != LEVEL_NODE)
        error_set(err, "%s in one %s", err->text, level_name(target->level));
    return add_cpu_advice(job, target, err);
}

static int refuse_cpus(const struct map_job *job, const struct target *target, struct host_sum *fit,
                       int wanted, struct error *err)
{
    CLEANUP_FREE char *terms = sum_close(fit);

    error_set(err, "not enough CPUs: %d rank%s x %d %s%s", wanted, plural(wanted), job->width,
              level_name(job->unit), plural(job->width));
    if (job->policy.mapping.by == MAP_BY_PE_LIST)
        error_set(err, "%s from the CPU list", err->text);
    else if (job->width > 1 && target->level != LEVEL_NODE)
        error_set(err, "%s, each within one %s", err->text, level_name(target->level));
    error_set(err, "%s, with room for %lld (%s)", err->text, fit->total, terms);
    return add_cpu_advice(job, target, err);
}

int refuse_room(struct map_job *job, struct target *const *targets, int count, int wanted,
                struct error *err)
{
    struct host_sum fit = {0};
    long long free_slots = 0;

    for (int i = 0; i < count; i++)
        free_slots += targets[i]->most - targets[i]->placed;
    if (free_slots < wanted)
        return refuse_slots(job, targets, count, wanted, err);
    for (int i = 0; i < count; i++) {
        int capacity = target_capacity(job, targets[i], true);

        sum_add(&fit, targets[i], MIN(capacity, targets[i]->most - targets[i]->placed));
    }
    return refuse_cpus(job, targets[0], &fit, wanted, err);
}
