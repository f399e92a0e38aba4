/* Why a job does not fit: the arithmetic, and the option that would let it run. */
#include <stdlib.h>
#include <sys/param.h>

#include "mapper/job.h"
#include "util/alloc.h"

enum {
    HOSTS_SHOWN = 4,
};

/* A sum over hosts that can show its first terms: "n1 4 + n2 4 + 6 more hosts 24". */
struct sum {
    struct text text;
    int terms;
    long long total, hidden;
};

static void sum_add(struct sum *sum, const struct site *site, int amount)
{
    if (sum->terms == 0)
        text_open(&sum->text);
    if (sum->terms < HOSTS_SHOWN)
        fprintf(sum->text.file, "%s%d on %.100s", sum->terms ? " + " : "", amount,
                site->host->name);
    else
        sum->hidden += amount;
    sum->terms++;
    sum->total += amount;
}

static char *sum_close(struct sum *sum)
{
    int more = sum->terms - HOSTS_SHOWN;

    if (more > 0)
        fprintf(sum->text.file, " + %lld on %d more host%s", sum->hidden, more,
                more > 1 ? "s" : "");
    return text_close(&sum->text);
}

static const char *plural(long long count)
{
    return count == 1 ? "" : "s";
}

static bool held_by_max(const struct job *job, const struct site *site)
{
    const struct setting *oversubscribe = &job->policy->oversubscribe;

    return is_stated(&oversubscribe->origin) ? oversubscribe->value : site->host->slots.elastic;
}

int refuse_slots(const struct job *job, struct site *const *sites, int count, int wanted,
                 struct error *err)
{
    const struct setting *oversubscribe = &job->policy->oversubscribe;
    struct sum free_slots = {0};
    long long ranks = wanted, in_use = 0;
    bool at_max = true;

    if (count == 0)
        return fail(err, "a program has no host left to run on; name one with --host");
    for (int i = 0; i < count; i++) {
        sum_add(&free_slots, sites[i], sites[i]->most);
        ranks += sites[i]->placed;
        in_use += sites[i]->host->slots_in_use;
        at_max &= held_by_max(job, sites[i]);
    }
    char *terms = sum_close(&free_slots);
    error_set(err, "not enough slots: %lld rank%s for %lld %sslot%s (%s", ranks, plural(ranks),
              free_slots.total, in_use ? "free " : "", plural(free_slots.total), terms);
    free(terms);
    if (in_use > 0)
        error_set(err, "%s, with %lld in use", err->text, in_use);
    if (at_max)
        return fail(err, "%s); raise max_slots, name more hosts or ask for fewer ranks", err->text);
    if (is_stated(&oversubscribe->origin))
        return fail(err, "%s); %s forbids more, so ask for fewer ranks or use --oversubscribe",
                    err->text, oversubscribe->origin.text);
    return fail(err, "%s); ask for fewer ranks, name more hosts or add --oversubscribe", err->text);
}

static int refuse_cpus(const struct job *job, struct sum *fit, int wanted, struct error *err)
{
    const struct mapping *mapping = &job->policy->mapping;
    char *terms = sum_close(fit);

    error_set(err, "not enough CPUs: %d rank%s to bind, each to %d free %s%s", wanted,
              plural(wanted), job->width, level_name(job->unit), plural(job->width));
    if (mapping->by == MAP_BY_PE_LIST)
        error_set(err, "%s of those in %s", err->text, mapping->origin.text);
    else if (job->width > 1 && mapping->by == MAP_BY_OBJECT && mapping->level > LEVEL_CORE)
        error_set(err, "%s of one %s", err->text, level_name(mapping->level));
    error_set(err, "%s, and room for %lld (%s); ask for fewer", err->text, fit->total, terms);
    free(terms);
    if (job->policy->binding.overload_allowed)
        return -1;
    return fail(err, "%s, or share CPUs with --bind-to %s:overload-allowed", err->text,
                level_name(job->policy->binding.level));
}

int refuse_room(struct job *job, struct site *const *sites, int count, int wanted,
                struct error *err)
{
    struct sum fit = {0};
    long long free_slots = 0;

    for (int i = 0; i < count; i++)
        free_slots += sites[i]->most - sites[i]->placed;
    if (free_slots < wanted)
        return refuse_slots(job, sites, count, wanted, err);
    for (int i = 0; i < count; i++) {
        int capacity = site_capacity(job, sites[i], true);

        sum_add(&fit, sites[i], MIN(capacity, sites[i]->most - sites[i]->placed));
    }
    return refuse_cpus(job, &fit, wanted, err);
}
