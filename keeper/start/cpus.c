#include "keeper/start/cpus.h"

#include <string.h>
#include <unistd.h>

#include "keeper/os/cpu_locks.h"
#include "util/alloc.h"
#include "util/limits.h"

static void list_cpus(const struct plan_message *plan, struct ints *cpus)
{
    const char *previous = "";
    struct error ignored; /* such a rank fails to start */

    for (int i = 0; i < plan->rank_count; i++) {
        const char *list = plan->ranks[i].cpus;

        if (list && strcmp(list, previous) != 0) {
            ranges_parse(list, LIMIT_CPUS, cpus, &ignored);
            previous = list;
        }
    }
    ints_make_set(cpus);
}

static void list_gpus(const struct plan_message *plan, struct ints *gpus)
{
    for (int i = 0; i < plan->rank_count; i++)
        for (int j = 0; j < plan->ranks[i].gpus.count; j++)
            *APPEND(gpus->items, gpus->count) = plan->ranks[i].gpus.items[j];
    ints_make_set(gpus);
}

static bool others_have_any(int fd, const struct ints *cpus)
{
    CLEANUP(ints_clear) struct ints taken = {0};
    bool any = false;

    cpu_locks_of_others(fd, LOCK_CPUS, getppid(), &taken);
    for (int i = 0; i < cpus->count && !any; i++)
        any = ints_set_has(&taken, cpus->items[i]);
    return any;
}

int cpus_take(struct local_job *job)
{
    CLEANUP(ints_clear) struct ints cpus = {0}, gpus = {0};

    list_cpus(job->plan, &cpus);
    list_gpus(job->plan, &gpus);
    int fd = cpus.count || gpus.count ? cpu_locks_open() : -1;
    /* Taking before looking, so that of two keepers at least one sees the other. */
    cpu_locks_take(fd, LOCK_CPUS, getppid(), &cpus);
    cpu_locks_take(fd, LOCK_GPUS, getppid(), &gpus);
    if (fd >= 0 && job->plan->if_free && others_have_any(fd, &cpus)) {
        local_job_unbind(job);
        close(fd);
        fd = -1;
    }
    return fd;
}
