#include "mapper/hosts/slots.h"

#include <sys/param.h>

#include "util/alloc.h"
#include "util/limits.h"
#include "util/strv.h"

int slots_sum(int one, int other)
{
    return MIN(one + other, LIMIT_RANKS);
}

int usable_cpus(const struct topology *topology, bool hwthreads)
{
    int cpus = topology->object_count[hwthreads ? LEVEL_HWTHREAD : LEVEL_CORE];

    return topology->cpu_quota > 0 ? MIN(cpus, topology->cpu_quota) : cpus;
}

static int within_max(const struct host_slots *slots, long long count)
{
    return (int)MIN(count, slots->max > 0 ? slots->max : LIMIT_RANKS);
}

static long long mentioned(const struct host_slots *slots, const struct topology *topology)
{
    return (long long)slots->automatic * usable_cpus(topology, slots->hwthreads) + slots->stated +
           slots->bare;
}

/* The slots that a bare name allows, or 0 if the host has no bare name. */
static int bare_maximum(const struct host_slots *slots, const struct topology *topology)
{
    if (slots->bare == 0)
        return 0;
    return slots->bare_limit > 0 ? slots->bare_limit : usable_cpus(topology, slots->hwthreads);
}

int host_slots_explicit(const struct host_slots *slots, const struct topology *topology)
{
    return within_max(slots, mentioned(slots, topology) + slots->lent);
}

int host_slots_count(const struct host_slots *slots, const struct topology *topology)
{
    return within_max(slots,
                      MAX(mentioned(slots, topology), bare_maximum(slots, topology)) + slots->lent);
}

bool has_slots(const struct host_slots *slots)
{
    return slots->stated > 0 || slots->automatic > 0 || slots->bare > 0;
}

bool offers_slots(const struct host_slots *mention)
{
    return mention->automatic > 0 || mention->bare > 0 || mention->stated + mention->adjustment > 0;
}

void host_slots_change(struct host_slots *slots, const struct host_slots *mention,
                       const struct topology *topology)
{
    if (mention->max > 0 || slots->max > 0)
        slots->max = mention->max > 0 ? mention->max : MAX(slots->max, mention->stated);
    if (mention->has_count)
        *slots = (struct host_slots){mention->stated, mention->automatic, .max = slots->max,
                                     .hwthreads = slots->hwthreads};
    if (mention->adjustment == 0)
        return;
    int count = has_slots(slots) ? host_slots_count(slots, topology) : 0;

    slots->stated = within_max(slots, MAX(0, count + mention->adjustment));
    slots->automatic = slots->bare = slots->bare_limit = 0;
}

static void print_cpus(FILE *out, const struct host_slots *slots, const struct topology *topology)
{
    int cpus = usable_cpus(topology, slots->hwthreads);
    int present = topology->object_count[slots->hwthreads ? LEVEL_HWTHREAD : LEVEL_CORE];
    const char *unit = slots->hwthreads ? "hardware thread" : "core";

    if (cpus < present)
        fprintf(out, "a cgroup quota of %d on ", cpus);
    fprintf(out, "%d %s%s", present, unit, plural(present));
}

/* Prints the terms of mentioned(). */
static void print_mentions(FILE *out, const struct host_slots *slots,
                           const struct topology *topology)
{
    const char *plus = "";

    if (slots->stated > 0 || (slots->automatic == 0 && slots->bare == 0)) {
        fprintf(out, "%d stated", slots->stated);
        plus = " + ";
    }
    if (slots->automatic > 0) {
        fputs(plus, out);
        if (slots->automatic > 1)
            fprintf(out, "%d x ", slots->automatic);
        print_cpus(out, slots, topology);
        plus = " + ";
    }
    if (slots->bare > 0)
        fprintf(out, "%s%d for being named without a count", plus, slots->bare);
}

char *host_slots_describe(const struct host_slots *slots, const struct topology *topology)
{
    struct text text;
    FILE *out = text_open(&text);

    if (bare_maximum(slots, topology) <= mentioned(slots, topology)) {
        print_mentions(out, slots, topology);
    } else if (slots->bare_limit > 0) {
        fprintf(out, "%d from the hostfile or allocation", slots->bare_limit);
    } else {
        print_cpus(out, slots, topology);
        fputs(", as a bare name states no limit", out);
    }
    if (slots->lent > 0)
        fprintf(out, " + %d while the children of a bare add-host live", slots->lent);
    if (slots->max > 0)
        fprintf(out, ", max_slots %d", slots->max);
    if (slots->wraps)
        fputs(", at each turn round the list", out);
    return text_close(&text);
}
