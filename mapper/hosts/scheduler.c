/* The hosts and slots of a batch job, from the variables and files that its scheduler provides. */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "mapper/hosts/hosts.h"
#include "mapper/hosts/lines.h"
#include "util/alloc.h"
#include "util/limits.h"

static const char *nonempty(const struct strv *env, const char *name)
{
    const char *value = env_get(env, name);

    return value && *value ? value : NULL;
}

/* Adds a host, or adds to the last one: PBS and LSF name a host once for each of its slots. */
static int add_slots(struct host_list *list, char *name, const char *count, struct error *err)
{
    int slots;

    if (!parse_int(count, 0, LIMIT_RANKS, &slots))
        return fail(err, "'%s' is not a slot count", show_word(count).text);
    struct host_entry *last = list->count ? &list->entries[list->count - 1] : NULL;
    if (last && strcmp(last->name, name) == 0 && last->slots + slots <= LIMIT_RANKS) {
        last->slots += slots;
        return 0;
    }
    if (list->count >= LIMIT_HOSTS)
        return fail(err, "the list has more than %d hosts, the limit", LIMIT_HOSTS);
    int first = list->count;
    if (host_list_parse_words(list, &(struct strv){&name, 1}, HOSTS_FILE, err) < 0)
        return -1;
    for (int i = first; i < list->count; i++)
        list->entries[i].slots = slots;
    return 0;
}

static int read_name_line(void *list, const struct strv *words, struct error *err)
{
    for (int i = 0; i < words->count; i++)
        if (add_slots(list, words->items[i], "1", err) < 0)
            return -1;
    return 0;
}

/* HOST SLOTS QUEUE PROCESSORS */
static int read_sge_line(void *list, const struct strv *words, struct error *err)
{
    return add_slots(list, words->items[0], words->count > 1 ? words->items[1] : "", err);
}

/* HOST SLOTS HOST SLOTS... */
static int read_pairs_line(void *list, const struct strv *words, struct error *err)
{
    for (int i = 0; i < words->count; i += 2) {
        const char *count = i + 1 < words->count ? words->items[i + 1] : "";

        if (add_slots(list, words->items[i], count, err) < 0)
            return -1;
    }
    return 0;
}

/* One item of Slurm's "8(x3),4": a count, and how many hosts in a row have it. */
static bool read_slurm_item(char *item, int *slots, int *repeats)
{
    const char *count = strsep(&item, "(");

    *repeats = 1;
    if (item) {
        const char *times = strsep(&item, ")");

        if (item == NULL || *item || *times != 'x' ||
            !parse_int(times + 1, 1, LIMIT_HOSTS, repeats))
            return false;
    }
    return parse_int(count, 0, LIMIT_RANKS, slots);
}

/* Returns false unless there is one count for each host. Each count is divided by `per_slot`. */
static bool set_slurm_slots(struct host_list *list, const char *counts, int per_slot)
{
    CLEANUP(strv_clear) struct strv items = {0};
    int done = 0, item = 0, count, repeats;

    strv_split(&items, counts, ",");
    for (; item < items.count && read_slurm_item(items.items[item], &count, &repeats) &&
           repeats <= list->count - done;
         item++)
        while (repeats-- > 0)
            list->entries[done++].slots = count ? MAX(count / per_slot, 1) : 0;

    return item == items.count && done == list->count;
}

/* The variables of a heterogeneous job's components end in `suffix`. */
static const char *slurm_variable(const struct strv *env, const char *stem, const char *suffix)
{
    char name[64];

    snprintf(name, sizeof name, "%s%s", stem, suffix);
    return nonempty(env, name);
}

static int read_slurm_slots(struct host_list *list, const struct strv *env, const char *suffix,
                            struct error *err)
{
    const char *tasks = slurm_variable(env, "SLURM_TASKS_PER_NODE", suffix);
    const char *cpus = slurm_variable(env, "SLURM_JOB_CPUS_PER_NODE", suffix);
    const char *per_task = slurm_variable(env, "SLURM_CPUS_PER_TASK", suffix);
    int per_slot;

    if (tasks ? set_slurm_slots(list, tasks, 1) : cpus == NULL)
        return 0;
    if (per_task == NULL || !parse_int(per_task, 1, LIMIT_RANKS, &per_slot))
        per_slot = 1;
    /* Under srun the tasks are those of its step, which may have fewer hosts than the job. */
    if (cpus && set_slurm_slots(list, cpus, per_slot))
        return 0;
    return fail(err, "%s%s=%s does not give one count for each of the allocation's %d hosts",
                tasks ? "SLURM_TASKS_PER_NODE" : "SLURM_JOB_CPUS_PER_NODE", suffix,
                show_word(tasks ? tasks : cpus).text, list->count);
}

static int read_slurm_part(struct host_list *list, const struct strv *env, const char *stem,
                           const char *suffix, struct error *err)
{
    const char *names = slurm_variable(env, stem, suffix);
    CLEANUP(host_list_clear) struct host_list part = {0};
    int status = host_list_parse(&part, names, strlen(names), HOSTS_LIST, stem, err);

    for (int i = 0; i < part.count; i++)
        part.entries[i].syntax = HOSTS_FILE;
    if (status == 0)
        status = read_slurm_slots(&part, env, suffix, err);
    if (status == 0 && list->count + part.count > LIMIT_HOSTS)
        status = fail(err, "the allocation has more than %d hosts, the limit", LIMIT_HOSTS);
    host_list_add_all(list, &part);
    return status;
}

static int read_slurm(struct host_list *list, const struct strv *env, const char *variable,
                      struct error *err)
{
    if (!strstr(variable, "_HET_GROUP_"))
        return read_slurm_part(list, env, variable, "", err);
    for (int group = 0;; group++) {
        char suffix[32];

        snprintf(suffix, sizeof suffix, "_HET_GROUP_%d", group);
        if (!slurm_variable(env, "SLURM_JOB_NODELIST", suffix))
            return 0;
        if (read_slurm_part(list, env, "SLURM_JOB_NODELIST", suffix, err) < 0)
            return -1;
    }
}

static const struct scheduler {
    const char *name;
    const char *variable;
    bool names_file;     /* otherwise the variable holds the hosts itself */
    line_reader *reader; /* NULL for Slurm, whose counts are in a second variable */
} schedulers[] = {
    {"Slurm", "SLURM_JOB_NODELIST_HET_GROUP_0", false, NULL},
    {"Slurm", "SLURM_JOB_NODELIST", false, NULL},
    {"Slurm", "SLURM_NODELIST", false, NULL},
    {"PBS", "PBS_NODEFILE", true, read_name_line},
    {"LSF", "LSB_MCPU_HOSTS", false, read_pairs_line},
    {"LSF", "LSB_DJOB_HOSTFILE", true, read_name_line},
    {"LSF", "LSB_HOSTS", false, read_name_line},
    {"SGE", "PE_HOSTFILE", true, read_sge_line},
};

static const struct scheduler *find_scheduler(const struct strv *env)
{
    for (int i = 0; i < COUNT_OF(schedulers); i++)
        if (nonempty(env, schedulers[i].variable))
            return &schedulers[i];
    return NULL;
}

const char *scheduler_name(const struct strv *env)
{
    const struct scheduler *scheduler = find_scheduler(env);

    return scheduler ? scheduler->name : NULL;
}

const char *scheduler_file(const struct strv *env)
{
    const struct scheduler *scheduler = find_scheduler(env);

    return scheduler && scheduler->names_file ? env_get(env, scheduler->variable) : NULL;
}

int scheduler_hosts(struct host_list *list, const struct strv *env, const char *text, size_t size,
                    struct error *err)
{
    const struct scheduler *scheduler = find_scheduler(env);
    struct host_list found = {0};

    if (scheduler == NULL)
        return 0;
    const char *value = env_get(env, scheduler->variable);
    struct line_source source = {value, strlen(value), scheduler->variable, true};
    if (scheduler->names_file)
        source = (struct line_source){text, size, value, false};
    int status = scheduler->reader ? read_lines(&source, scheduler->reader, &found, err)
                                   : read_slurm(&found, env, scheduler->variable, err);
    if (status == 0 && found.count == 0)
        status = fail(err, "%s names no host; unset %s if this is not a %s job", source.label,
                      scheduler->variable, scheduler->name);
    if (status == 0)
        host_list_add_all(list, &found);
    host_list_clear(&found);
    return status;
}
