/* A run: one invocation that starts ranks. It owns its first job, the jobs spawned from it, and the
 * ledger and files that they share. */
#ifndef MUSTER_HNP_RUN_RUN_H
#define MUSTER_HNP_RUN_RUN_H

#include "hnp/hosts/ledger.h"
#include "hnp/run/failures.h"
#include "hnp/run/request.h"

enum milestone {
    AT_HOSTS_UP,
    AT_MAPPED,
    AT_STARTED,
    AT_EXITED,
    MILESTONE_COUNT,
};

struct run {
    struct request request;
    struct table *all_jobs; /* the mapped jobs of all runs, by name */
    TAILQ_HEAD(, job) jobs;
    bool begun;
    int last_job, ranks_so_far;
    struct ledger ledger;
    struct preloads preloads;
    struct failures failures;
    double times[MILESTONE_COUNT];
};

struct run *run_create(struct requests *list, struct table *all_jobs,
                       const struct submission *submission);
void run_finish(struct run *run); /* and frees it; no job or keeper may be left */

struct run *run_of(const struct request *request);                         /* NULL for a command */
int ranks_on_host(const struct request *request, const struct host *host); /* living ones */

/* Adds the first job, or fails the run. Only the first call does anything. */
void run_begin(struct run *run);

/* For job.c: a job is the run's from the first call to the last, and has a number once mapped. */
void run_add_job(struct run *run, struct job *job);
int run_number_job(struct run *run, int size, int *offset);
void run_remove_job(struct run *run, struct job *job);

struct job *run_find_job(const struct run *run, int number); /* NULL once it has ended */
char *run_job_names(const struct run *run); /* joined by commas; the caller frees it */
void run_mark(struct run *run, enum milestone milestone);

#endif
