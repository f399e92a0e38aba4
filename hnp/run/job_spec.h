/* What a job is to be, whether a command line or a spawn asked for it. It owns all it points to. */
#ifndef MUSTER_HNP_RUN_JOB_SPEC_H
#define MUSTER_HNP_RUN_JOB_SPEC_H

#include "hnp/base/task.h"
#include "hnp/hosts/claims.h"

struct launch_program {
    struct strv argv, env;
    char *cwd, *path;
    char *cwd_on_head; /* where --ship looks for its files; NULL for where muster was started */
    bool cwd_is_default, makes_cwd;
    struct ints soft; /* the `soft` info key's sizes, ascending; may be empty */
};

/* A user's text file, as a task reads it. */
struct text_file {
    struct task task;
    char *path, *text; /* if `text` is NULL, `err` says why */
    char *directory;   /* the run's */
    char *below; /* its real path within that; NULL outside it, or if that is a home or wider */
    char *rules; /* the text of the directory's .musterignore, or NULL */
    struct error err;
};

struct job_spec {
    struct map_request request;
    struct launch_program *programs; /* one for each of the request's */
    struct claims claims;            /* the hosts that it brings to the run */
    bool parent_waits;               /* for the children's MPI_Init */
    char *parent_port;               /* Open MPI's port name, until names_close_port(); else NULL */

    /* Until a spawn has read all files that its info keys name, only these two fields count. */
    struct strv files;         /* path and text, in turn; the last path may still lack its text */
    struct text_file *reading; /* reads the file of that last path */
};

void job_spec_from_run(struct job_spec *spec, const struct run_spec *run);
const char *job_spec_awaited_file(const struct job_spec *spec); /* NULL for none */
int job_spec_read_awaited_file(struct job_spec *spec, const char *directory,
                               struct context *context, struct error *err);
void job_spec_clear(struct job_spec *spec);

#endif
