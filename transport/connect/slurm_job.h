/* The Slurm job that muster runs in, and what it holds on each host. Its variables do not tell:
 * with --gpus=4, two hosts may have three GPUs and one. So this reads what scontrol prints. */
#ifndef MUSTER_TRANSPORT_CONNECT_SLURM_JOB_H
#define MUSTER_TRANSPORT_CONNECT_SLURM_JOB_H

#include <stdbool.h>

#include "util/table.h"

struct slurm_grant {
    int het_group; /* -1 unless the job is heterogeneous */
    char gres[];   /* for srun's --gres; empty where it has no GPU */
};

/* Zeroed until scontrol has been run. */
struct slurm_job {
    bool was_asked;
    struct table grants; /* by host; empty if scontrol could not tell */
};

/* From our own variables; a heterogeneous job goes by its first component. NULL outside a job. */
const char *slurm_job_id(void);

/* `text` is the output of `scontrol --details show job ID`. */
void slurm_job_learn(struct slurm_job *job, const char *id, const char *text);
void slurm_job_clear(struct slurm_job *job);

#endif
