#include "hnp/network/probe_schedule.h"

#include <stdlib.h>

#include "util/alloc.h"

static const double SECONDS_BEFORE_PROBE = 3;

void probe_schedule_note_mpi(struct probe_schedule *schedule, const struct host *host)
{
    while (schedule->size <= host->index)
        (void)APPEND(schedule->hosts, schedule->size);
    if (schedule->hosts[host->index] != HOST_WITHOUT_MPI)
        return;
    schedule->hosts[host->index] = HOST_UNPROBED;
    schedule->with_mpi++;
    if (schedule->unprobed++ == 0 || schedule->with_mpi == 2)
        schedule->due = host->context->now + SECONDS_BEFORE_PROBE;
}

static void begin_probe(struct probe_schedule *schedule, struct keeper_set *keepers,
                        enum probe_kind kind)
{
    reachability_clear(&schedule->probe);
    EACH_KEEPER (keeper, keepers) {
        int index = keeper->host->index;

        if (index >= schedule->size || schedule->hosts[index] == HOST_WITHOUT_MPI)
            continue;
        /* No rank can hang on a host that has no ranks, and that host may well be switched off. */
        if (kind == PROBE_RUNNING_JOB && keeper->host->in_use == 0) {
            if (schedule->hosts[index] == HOST_UNPROBED)
                schedule->hosts[index] = HOST_WITHOUT_MPI;
            continue;
        }
        if (schedule->hosts[index] == HOST_UNPROBED)
            schedule->hosts[index] = HOST_BEING_PROBED;
        reachability_add_host(&schedule->probe, keeper->host,
                              schedule->hosts[index] == HOST_BEING_PROBED);
    }
    schedule->unprobed = 0;
    reachability_begin(&schedule->probe, keepers, kind);
}

const struct reachability *probe_schedule_advance(struct probe_schedule *schedule,
                                                  struct keeper_set *keepers, bool has_failed)
{
    struct reachability *probe = &schedule->probe;
    bool is_idle = probe->stage == PROBE_NOT_BEGUN;

    if (schedule->with_mpi < 2 || keepers->spec->tunnel)
        return NULL;
    schedule->has_failed = has_failed;
    if (has_failed && (is_idle ? schedule->unprobed > 0 : probe->stage == PROBE_ASKING))
        begin_probe(schedule, keepers, PROBE_FAILED_JOB);
    else if (is_idle && schedule->unprobed &&
             context_is_due(keepers->client->context, schedule->due))
        begin_probe(schedule, keepers, PROBE_RUNNING_JOB);
    return probe->stage == PROBE_NOT_BEGUN || reachability_advance(probe, keepers) ? NULL : probe;
}

void probe_schedule_end_probe(struct probe_schedule *schedule)
{
    for (int i = 0; i < schedule->size; i++)
        if (schedule->hosts[i] == HOST_BEING_PROBED)
            schedule->hosts[i] = HOST_PROBED;
    reachability_clear(&schedule->probe);
}

bool probe_schedule_holds_up_end(const struct probe_schedule *schedule)
{
    return schedule->probe.stage != PROBE_NOT_BEGUN && schedule->has_failed;
}

void probe_schedule_clear(struct probe_schedule *schedule)
{
    reachability_clear(&schedule->probe);
    free(schedule->hosts);
}
