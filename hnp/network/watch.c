#include "hnp/network/watch.h"

#include <stdlib.h>

#include "util/alloc.h"

static const double SECONDS_BEFORE_TRIAL = 3;

void watch_note_mpi(struct network_watch *watch, const struct host *host)
{
    while (watch->size <= host->index)
        (void)APPEND(watch->hosts, watch->size);
    if (watch->hosts[host->index] != WATCH_NO_MPI)
        return;
    watch->hosts[host->index] = WATCH_UNTRIED;
    watch->with_mpi++;
    if (watch->untried++ == 0 || watch->with_mpi == 2)
        watch->due = host->context->now + SECONDS_BEFORE_TRIAL;
}

static void begin_trial(struct network_watch *watch, struct keeper_set *keepers,
                        enum trial_kind kind)
{
    trial_clear(&watch->trial);
    EACH_KEEPER (keeper, keepers) {
        int index = keeper->host->index;

        if (index >= watch->size || watch->hosts[index] == WATCH_NO_MPI)
            continue;
        /* Nothing hangs for want of a host without ranks, which may well be switched off. */
        if (kind == TRIAL_RUNNING && keeper->host->in_use == 0) {
            if (watch->hosts[index] == WATCH_UNTRIED)
                watch->hosts[index] = WATCH_NO_MPI;
            continue;
        }
        if (watch->hosts[index] == WATCH_UNTRIED)
            watch->hosts[index] = WATCH_IN_TRIAL;
        trial_add_host(&watch->trial, keeper->host, watch->hosts[index] == WATCH_IN_TRIAL);
    }
    watch->untried = 0;
    trial_begin(&watch->trial, keepers, kind);
}

const struct trial *watch_advance(struct network_watch *watch, struct keeper_set *keepers,
                                  bool has_failed)
{
    struct trial *trial = &watch->trial;
    bool is_idle = trial->stage == TRIAL_NOT_BEGUN;

    if (watch->with_mpi < 2 || keepers->spec->tunnel)
        return NULL;
    watch->has_failed = has_failed;
    if (has_failed && (is_idle ? watch->untried > 0 : trial->stage == TRIAL_ASKING))
        begin_trial(watch, keepers, TRIAL_FAILED);
    else if (is_idle && watch->untried && context_is_due(keepers->client->context, watch->due))
        begin_trial(watch, keepers, TRIAL_RUNNING);
    return trial->stage == TRIAL_NOT_BEGUN || trial_advance(trial, keepers) ? NULL : trial;
}

void watch_end_trial(struct network_watch *watch)
{
    for (int i = 0; i < watch->size; i++)
        if (watch->hosts[i] == WATCH_IN_TRIAL)
            watch->hosts[i] = WATCH_TRIED;
    trial_clear(&watch->trial);
}

bool watch_holds_up_end(const struct network_watch *watch)
{
    return watch->trial.stage != TRIAL_NOT_BEGUN && watch->has_failed;
}

void watch_clear(struct network_watch *watch)
{
    trial_clear(&watch->trial);
    free(watch->hosts);
}
