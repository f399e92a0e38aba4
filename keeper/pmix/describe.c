#include "keeper/pmix/describe.h"

#include <stdlib.h>
#include <string.h>

#include "keeper/run/environment.h"
#include "transport/protocol/layout.h"
#include "util/alloc.h"

static void print_level(FILE *out, const struct topology *topology, enum level level,
                        const bool *bound)
{
    static const char *const codes[] = {"HT", "CR", "L1", "L2", "L3", "NM", "SK"};
    CLEANUP(ints_clear) struct ints touched = {0};

    for (int i = 0; i < topology->object_count[level]; i++) {
        struct span span = topology->objects[level][i];
        bool any = false;

        for (int thread = span.first; thread < span.first + span.count; thread++)
            any |= bound[topology->os_index[thread]];
        if (any)
            *APPEND(touched.items, touched.count) = i;
    }
    CLEANUP_FREE char *list = ranges_format(touched.items, touched.count);
    if (touched.count > 0)
        fprintf(out, "%s%s%s", ftell(out) > 0 ? ":" : "", codes[level], list);
}

char *describe_locality(const struct topology *topology, const char *cpus)
{
    CLEANUP_FREE bool *bound = xcalloc(LIMIT_CPUS, sizeof *bound);
    CLEANUP(ints_clear) struct ints numbers = {0};
    struct error ignored; /* such a rank fails to start */
    struct text text;
    FILE *out = text_open(&text);

    ranges_parse(cpus, LIMIT_CPUS, &numbers, &ignored);
    for (int i = 0; i < numbers.count; i++)
        bound[numbers.items[i]] = true;
    for (int level = LEVEL_PACKAGE; level >= LEVEL_HWTHREAD; level--)
        print_level(out, topology, (enum level)level, bound);
    return text_close(&text);
}

/* "0,2;1,3": the ranks of each host in turn. */
static char *format_rank_map(const int *host_of, int size, int host_count)
{
    CLEANUP_FREE int *first = xcalloc((size_t)host_count, sizeof *first);
    CLEANUP_FREE int *next = xcalloc((size_t)size, sizeof *next);
    struct text text;
    FILE *out = text_open(&text);

    for (int host = 0; host < host_count; host++)
        first[host] = size;
    for (int rank = size - 1; rank >= 0; rank--) {
        next[rank] = first[host_of[rank]];
        first[host_of[rank]] = rank;
    }
    for (int host = 0; host < host_count; host++)
        for (int rank = first[host]; rank < size; rank = next[rank])
            fprintf(out, "%s%d", rank != first[host] ? "," : host ? ";" : "", rank);
    return text_close(&text);
}

/* libpmix takes the ranks under its own name for local. Those of another keeper, such as another
 * run's, are not, even on this very host. */
static void rename_hosts(struct strv *hosts, int own_index, const char *own_name)
{
    for (int i = 0; i < hosts->count; i++) {
        if (i != own_index && strcmp(hosts->items[i], own_name) != 0)
            continue;
        free(hosts->items[i]);
        hosts->items[i] = i == own_index ? xstrdup(own_name) : xasprintf("%s+%d", own_name, i);
    }
}

static void add_rank_number(struct info_list *info, const char *key, int rank)
{
    info_add(info, key, PMIX_PROC_RANK)->data.rank = (pmix_rank_t)rank;
}

static void add_placement(struct info_list *own, int rank, int host_index, int local_rank)
{
    add_rank_number(own, PMIX_RANK, rank);
    info_add_number(own, PMIX_NODEID, host_index);
    info_add(own, PMIX_LOCAL_RANK, PMIX_UINT16)->data.uint16 = (uint16_t)local_rank;
}

/* Given any rank's entry, libpmix no longer works these out from the maps. */
static void add_remote_ranks(struct info_list *info, const int *host_of, int size, int host_count,
                             int own_index)
{
    CLEANUP_FREE int *counts = xcalloc((size_t)host_count, sizeof *counts);
    for (int rank = 0; rank < size; rank++) {
        struct info_list own = {0};
        if (host_of[rank] == own_index)
            continue;
        add_placement(&own, rank, host_of[rank], counts[host_of[rank]]++);
        info_take_array(info, PMIX_PROC_INFO_ARRAY, PMIX_INFO, own.items, own.count);
    }
}

static int first_rank_of(const struct job_message *spec, int program)
{
    int first = 0;
    for (int i = 0; i < program; i++)
        first += spec->programs[i].size;
    return first;
}

static void add_rank(struct info_list *info, const struct local_rank *rank, const char *host,
                     int host_index)
{
    const struct job_message *spec = rank->job->spec;
    const struct plan_rank *plan = rank->plan;
    struct info_list own = {0};

    add_placement(&own, plan->rank, host_index, plan->local_rank);
    info_add(&own, PMIX_NODE_RANK, PMIX_UINT16)->data.uint16 = (uint16_t)plan->node_rank;
    info_add_number(&own, PMIX_APPNUM, plan->program);
    add_rank_number(&own, PMIX_APP_RANK, plan->rank - first_rank_of(spec, plan->program));
    add_rank_number(&own, PMIX_GLOBAL_RANK, spec->offset + plan->rank);
    info_add_number(&own, PMIX_REINCARNATION, 0);
    info_add(&own, PMIX_SPAWNED, PMIX_BOOL)->data.flag = spec->spawned;
    info_add_string(&own, PMIX_HOSTNAME, host);
    if (spec->parent_job) {
        pmix_proc_t parent = proc_named(spec->parent_job, (pmix_rank_t)spec->parent_rank);
        info_add(&own, PMIX_PARENT_ID, PMIX_PROC)->data.proc = xmemdup(&parent, sizeof parent);
    }
    if (plan->cpus) {
        info_take_string(&own, PMIX_CPUSET, xasprintf("hwloc:%s", plan->cpus));
        info_take_string(&own, PMIX_LOCALITY_STRING,
                         describe_locality(rank->job->run->host.topology, plan->cpus));
    }
    info_take_array(info, PMIX_PROC_INFO_ARRAY, PMIX_INFO, own.items, own.count);
}

static void add_programs(struct info_list *info, const struct local_job *job)
{
    for (int i = 0, first = 0; i < job->spec->program_count;
         first += job->spec->programs[i++].size) {
        const struct job_program *program = &job->spec->programs[i];
        bool has_started = i < job->directories.count && job->directories.items[i][0];
        const char *directory = has_started ? job->directories.items[i] : program->cwd;
        struct info_list own = {0};

        info_add_number(&own, PMIX_APPNUM, i);
        info_add_number(&own, PMIX_APP_SIZE, program->size);
        add_rank_number(&own, PMIX_APPLDR, first);
        info_take_string(&own, PMIX_APP_ARGV, strv_join(&program->argv, " "));
        if (directory)
            info_add_string(&own, PMIX_WDIR, directory);
        info_take_array(info, PMIX_APP_INFO_ARRAY, PMIX_INFO, own.items, own.count);
    }
}

/* The living ranks of all of the run's jobs. */
static void add_neighbours(struct info_list *info, const struct local_run *run)
{
    pmix_proc_t *procs = NULL;
    int count = 0;
    EACH (job, &run->jobs)
        for (int i = 0; i < job->rank_count; i++)
            if (job->ranks[i].state != RANK_EXITED)
                *APPEND(procs, count) =
                    proc_named(job->spec->name, (pmix_rank_t)job->ranks[i].plan->rank);
    info_add_number(info, PMIX_NODE_SIZE, count);
    if (count > 0)
        info_take_array(info, PMIX_LOCAL_PROCS, PMIX_PROC, procs, (size_t)count);
}

static void add_local(struct info_list *info, const struct local_job *job, const char *host,
                      int host_index, const char *directory)
{
    const struct plan_rank *ranks = job->plan->ranks;
    struct text peers;
    FILE *out = text_open(&peers);

    for (int i = 0; i < job->rank_count; i++)
        fprintf(out, "%s%d", i ? "," : "", ranks[i].rank);
    info_take_string(info, PMIX_LOCAL_PEERS, text_close(&peers));
    info_add_number(info, PMIX_LOCAL_SIZE, job->rank_count);
    add_rank_number(info, PMIX_LOCALLDR, ranks[0].rank);
    add_neighbours(info, job->run);
    add_programs(info, job);
    info_take_string(info, "OMPI_APP_SIZES", environment_list_programs(job->spec, LIST_SIZES));
    info_take_string(info, "OMPI_FIRST_RANKS",
                     environment_list_programs(job->spec, LIST_FIRST_RANKS));
    info_add_string(info, PMIX_TMPDIR, job->run->files->temporary.path);
    info_add_string(info, PMIX_NSDIR, directory);
    info_add_flag(info, PMIX_TDIR_RMCLEAN);
    if (env_get(&job->defaults, "OMPI_MCA_mpi_oversubscribe")) /* the key beats a user's setting */
        info_add_flag(info, PMIX_NODE_OVERSUBSCRIBED);
    for (int i = 0; i < job->rank_count; i++)
        add_rank(info, &job->ranks[i], host, host_index);
}

int describe_job(struct info_list *info, const struct local_job *job, const char *host,
                 const char *directory, struct error *err)
{
    const struct job_message *spec = job->spec;
    int universe = spec->universe > spec->size ? spec->universe : spec->size;
    struct strv hosts = {0};
    int *host_of = NULL;

    if (hostnames_expand(spec->hosts, &hosts, err) < 0 ||
        !(host_of = layout_expand(&spec->layout, spec->size, hosts.count))) {
        strv_clear(&hosts);
        return fail(err, "the layout of job %d does not fit its hosts", spec->job);
    }
    int own_index = job->plan ? host_of[job->plan->ranks[0].rank] : -1;
    info_add_string(info, PMIX_JOBID, spec->name);
    info_add_number(info, PMIX_JOB_SIZE, spec->size);
    info_add_number(info, PMIX_UNIV_SIZE, spec->universe ? spec->universe : spec->size);
    info_add_number(info, PMIX_MAX_PROCS, universe);
    info_add_number(info, PMIX_JOB_NUM_APPS, spec->program_count);
    info_add_number(info, PMIX_NUM_NODES, hosts.count);
    rename_hosts(&hosts, own_index, host);
    info_take_string(info, PMIX_NODE_MAP, strv_join(&hosts, ","));
    info_take_string(info, PMIX_PROC_MAP, format_rank_map(host_of, spec->size, hosts.count));
    add_rank_number(info, PMIX_NPROC_OFFSET, spec->offset);
    if (job->plan) {
        add_local(info, job, host, own_index, directory);
        add_remote_ranks(info, host_of, spec->size, hosts.count, own_index);
    }
    free(host_of);
    strv_clear(&hosts);
    return 0;
}
