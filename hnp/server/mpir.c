#include "hnp/server/mpir.h"

#include <signal.h>
#include <stdlib.h>

#include "hnp/run/job.h"

/* These names and types are the MPI Forum's. */
typedef struct {
    char *host_name;
    char *executable_name;
    int pid;
} MPIR_PROCDESC;

enum {
    MPIR_DEBUG_SPAWNED = 1
};

MPIR_PROCDESC *MPIR_proctable;
int MPIR_proctable_size;
volatile int MPIR_being_debugged, MPIR_debug_state;
int MPIR_i_am_starter, MPIR_partial_attach_ok;

void MPIR_Breakpoint(void);

__attribute__((noinline)) void MPIR_Breakpoint(void)
{
    __asm__ volatile("" ::: "memory");
}

bool mpir_is_debugged(void)
{
    return MPIR_being_debugged;
}

static void fill_table(const struct job *job)
{
    MPIR_proctable = xcalloc((size_t)job->map->rank_count, sizeof *MPIR_proctable);
    for (int rank = 0; rank < job->map->rank_count; rank++)
        MPIR_proctable[rank] = (MPIR_PROCDESC){
            job_host_of(job, rank)->name,
            job->request->spec->programs[job->map->ranks[rank].program].argv.items[0],
            job->ranks[rank].pid};
    MPIR_proctable_size = job->map->rank_count;
    MPIR_debug_state = MPIR_DEBUG_SPAWNED;
}

void mpir_update(struct hnp *hnp)
{
    struct request *request = TAILQ_FIRST(&hnp->requests.all);

    if (MPIR_proctable || hnp->context.settings.cluster || !request || !run_of(request))
        return;
    const struct job *job = run_find_job(run_of(request), 1);

    if (job == NULL || job->phase != JOB_RUNNING)
        return;
    fill_table(job);
    if (!hnp->context.settings.is_debugged)
        return;
    MPIR_Breakpoint();
    keepers_send(&request->keepers,
                 &(struct message){.type = MSG_SIGNAL, .signal = {SIGCONT, .is_for_held = true}});
}

void mpir_clear(void)
{
    MPIR_proctable_size = 0;
    free(MPIR_proctable);
    MPIR_proctable = NULL;
}
