#include "transport/connect/slurm_job.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"
#include "util/ranges.h"

const char *slurm_job_id(void)
{
    const char *id = getenv("SLURM_JOB_ID"), *leader = getenv("SLURM_JOB_ID_HET_GROUP_0");

    if (id == NULL || id[0] == '\0')
        return NULL;
    return leader && leader[0] ? leader : id;
}

/* Turns "gpu:a100:2(IDX:0,2),nic(CNT:1)" into "gpu:a100:2,nic:1". */
static char *gres_option(const char *details)
{
    CLEANUP(strv_clear) struct strv items = {0}, wanted = {0};
    bool has_gpu = false;

    strv_split(&items, details, ")");
    for (int i = 0; i < items.count; i++) {
        char *note = items.items[i] + strspn(items.items[i], ",");
        const char *name = strsep(&note, "(");

        /* These are parts of GPUs, which a step cannot have beside whole ones. */
        if (starts_with(name, "mps:") || starts_with(name, "shard:"))
            continue;
        has_gpu |= starts_with(name, "gpu:") || strcmp(name, "gpu") == 0;
        strv_take(&wanted, xasprintf("%s%s", name,
                                     note && starts_with(note, "CNT:") ? strchr(note, ':') : ""));
    }

    return has_gpu ? strv_join(&wanted, ",") : xstrdup("");
}

/* Nodes=n[2-3] CPU_IDs=0-1 Mem=1000 GRES=gpu:1(IDX:0) */
static void add_grants(struct slurm_job *job, const struct strv *fields, int het_group)
{
    const char *details = env_get(fields, "GRES");
    CLEANUP_FREE char *gres = gres_option(details ? details : "");
    CLEANUP(strv_clear) struct strv hosts = {0};
    struct error ignored;

    hostnames_expand(env_get(fields, "Nodes"), &hosts, &ignored);
    for (int i = 0; i < hosts.count; i++) {
        if (table_get(&job->grants, hosts.items[i]))
            continue;
        struct slurm_grant *grant = xmalloc(sizeof *grant + strlen(gres) + 1);

        grant->het_group = het_group;
        memcpy(grant->gres, gres, strlen(gres) + 1);
        table_put(&job->grants, hosts.items[i], grant);
    }
}

/* JobId=10 HetJobId=9 HetJobOffset=1. The id of an array's last task shows its other tasks too. */
static bool read_heading(const struct strv *fields, const char *id, int *het_group)
{
    const char *leader = env_get(fields, "HetJobId"), *offset = env_get(fields, "HetJobOffset");

    if (offset == NULL || !parse_int(offset, 0, INT_MAX, het_group))
        *het_group = -1;
    return strcmp(leader ? leader : env_get(fields, "JobId"), id) == 0;
}

void slurm_job_learn(struct slurm_job *job, const char *id, const char *text)
{
    CLEANUP(strv_clear) struct strv lines = {0};
    bool is_ours = false;
    int het_group = -1;

    job->was_asked = true;
    strv_split(&lines, text, "\n");
    for (int i = 0; i < lines.count; i++) {
        const char *line = lines.items[i];
        CLEANUP(strv_clear) struct strv fields = {0};

        strv_split(&fields, line, " ");
        if (starts_with(line, "JobId="))
            is_ours = read_heading(&fields, id, &het_group);
        else if (is_ours && fields.count && starts_with(fields.items[0], "Nodes="))
            add_grants(job, &fields, het_group);
    }
}

void slurm_job_clear(struct slurm_job *job)
{
    table_clear(&job->grants, free);
    job->was_asked = false;
}
