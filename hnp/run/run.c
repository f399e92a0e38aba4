#include "hnp/run/run.h"

#include <limits.h>
#include <stdlib.h>

#include "hnp/run/job.h"
#include "util/alloc.h"
#include "util/limits.h"
#include "util/status.h"

struct run *run_create(struct requests *list, struct table *all_jobs,
                       const struct submission *submission)
{
    struct run *run = xcalloc(1, sizeof *run);

    request_init(&run->request, list, submission);
    run->all_jobs = all_jobs;
    TAILQ_INIT(&run->jobs);
    return run;
}

void run_finish(struct run *run)
{
    ledger_clear(&run->ledger, run->request.list->registry);
    preloads_clear(&run->preloads);
    request_finish(&run->request);
    free(run);
}

struct run *run_of(const struct request *request)
{
    return request->kind == REQUEST_RUN ? (struct run *)request : NULL;
}

int ranks_on_host(const struct request *request, const struct host *host)
{
    return run_of(request) ? ledger_get(&run_of(request)->ledger, host)->in_use : 0;
}

void run_begin(struct run *run)
{
    struct request *request = &run->request;
    const struct run_spec *spec = request->spec;
    struct job_spec first = {.claims.may_ask = spec->can_ask};
    struct error err;

    if (run->begun || request->killed)
        return;
    if (!spec->dry_run &&
        preloads_list(&run->preloads, &request->keepers, request->context, &err) < 0)
        request_fail(request, STATUS_NOT_FOUND, "%s", err.text);
    if (!spec->dry_run && !run->preloads.is_listed)
        return;
    run->begun = true;
    for (int i = 0; i < spec->notes.count; i++)
        client_say(&request->client, "%s", spec->notes.items[i]);
    job_spec_from_run(&first, spec);
    if (claims_add_named(&first.claims, request->list->registry, spec, false, &err) < 0)
        request_fail(request, STATUS_REFUSED, "%s", err.text);
    else if (first.claims.count == 0)
        ledger_grant_cluster(&run->ledger);
    job_set_spec(job_create(run), &first);
}

void run_add_job(struct run *run, struct job *job)
{
    TAILQ_INSERT_TAIL(&run->jobs, job, siblings);
}

int run_number_job(struct run *run, int size, int *offset)
{
    *offset = run->ranks_so_far;
    run->ranks_so_far = (run->ranks_so_far + size) % (INT_MAX - LIMIT_RANKS);
    return ++run->last_job;
}

char *run_job_names(const struct run *run)
{
    struct text names;
    FILE *out = text_open(&names);
    EACH (job, &run->jobs)
        if (job->name)
            fprintf(out, "%s%s", ftell(out) ? "," : "", job->name);
    return text_close(&names);
}

void run_remove_job(struct run *run, struct job *job)
{
    TAILQ_REMOVE(&run->jobs, job, siblings);
}

struct job *run_find_job(const struct run *run, int number)
{
    EACH (job, &run->jobs)
        if (job->map && job->number == number)
            return job;
    return NULL;
}

void run_mark(struct run *run, enum milestone milestone)
{
    const struct hnp_io *io = &run->request.context->io;

    run->times[milestone] = io->now(io->owner);
}
