#include "hnp/run/plan.h"

#include <signal.h>
#include <stdlib.h>

#include "hnp/network/relay.h"
#include "hnp/run/run.h"
#include "hnp/run/torch.h"
#include "transport/protocol/layout.h"

/* Numbers the hosts in the order of their lowest ranks, which keeps the layout regular. */
static char *lay_out(const struct map *map, struct ints *layout)
{
    int *number = xcalloc((size_t)map->host_count, sizeof *number);
    int *host_of_rank = xcalloc((size_t)map->rank_count, sizeof *host_of_rank);
    char **names = xcalloc((size_t)map->host_count, sizeof *names);
    int count = 0;

    for (int rank = 0; rank < map->rank_count; rank++) {
        int host = map->ranks[rank].host;

        if (map->ranks[rank].local_rank == 0) {
            number[host] = count;
            names[count++] = map->hosts[host].name;
        }
        host_of_rank[rank] = number[host];
    }
    layout_encode(host_of_rank, map->rank_count, layout);
    char *hosts = hostnames_fold(names, count);
    free(names);
    free(host_of_rank);
    free(number);
    return hosts;
}

/* The result borrows all but its `env`. */
static struct job_program describe_program(const struct job *job, int index, enum audience audience)
{
    const struct launch_program *program = &job->spec.programs[index];
    const struct strv *inherited = &job->request->spec->inherited;
    struct job_program described = {
        .argv = program->argv,
        .cwd = program->cwd,
        .cwd_is_default = program->cwd_is_default,
        .makes_cwd = program->makes_cwd,
        .path = program->path,
        .size = job->map->program_sizes[index],
    };

    for (int i = 0; audience != AUDIENCE_OTHER_RUN && i < program->env.count; i++)
        if (audience == AUDIENCE_OWN_RUN || !strv_has(inherited, program->env.items[i]))
            strv_add(&described.env, program->env.items[i]);
    return described;
}

char *plan_describe(const struct job *job, enum audience audience)
{
    const struct map *map = job->map;
    struct job_program *programs = xcalloc((size_t)map->program_count, sizeof *programs);
    const struct job *parent = run_find_job(job->run, job->spawn.from.job);
    struct ints layout;
    char *hosts = lay_out(map, &layout);

    for (int program = 0; program < map->program_count; program++)
        programs[program] = describe_program(job, program, audience);
    struct message message = {
        .type = MSG_JOB,
        .job =
            {
                .job = audience == AUDIENCE_OTHER_RUN ? 0 : job->number,
                .name = audience == AUDIENCE_USER ? "" : job->name,
                .size = map->rank_count,
                .universe = job->universe,
                .spawned = job->spawned,
                .parent_job =
                    job->spawned && parent && audience == AUDIENCE_OWN_RUN ? parent->name : NULL,
                .parent_rank = job->spawn.from.rank,
                .offset = job->offset,
                .stdin_rank = job->spawned ? STDIN_NONE : job->request->spec->stdin_rank,
                .programs = programs,
                .program_count = map->program_count,
                .hosts = hosts,
                .layout = layout,
                .preput = job->spawn.spawn.preput,
                .preput_count = job->spawn.spawn.preput_count,
            },
    };
    if (audience == AUDIENCE_OWN_RUN)
        message.job.places = job->spawn.spawn.places;
    char *json = message_to_frame(&message, 0, &(struct frame){0});
    for (int program = 0; program < map->program_count; program++)
        strv_clear(&programs[program].env);
    free(programs);
    free(hosts);
    free(layout.items);
    return json;
}

static void add_gpus(struct plan_message *plan, const struct devices *devices,
                     const struct run_spec *spec)
{
    for (int i = 0; i < devices->gpu_count; i++)
        strv_add(&plan->gpu_names, devices->gpus[i].is_withheld ? "" : devices->gpus[i].name);
    plan->gpu_vendor = devices->vendor;
    plan->shows_all_gpus =
        devices->gpu_count &&
        (spec->visible_gpus == GPUS_DEFAULT ? spec->torch : spec->visible_gpus == GPUS_ALL);
}

char *plan_encode(const struct job *job, int host_index)
{
    const struct map_host *host = &job->map->hosts[host_index];
    const struct job_host *at = &job->hosts[host_index];
    const struct run_spec *spec = job->request->spec;
    struct subnet_text address = spec->tunnel ? relay_address(at->host) : (struct subnet_text){""};
    struct plan_rank *ranks = xcalloc((size_t)host->rank_count, sizeof *ranks);
    struct message message = {
        .type = MSG_PLAN,
        .plan = {PLAN_VERSION, job->number, host->name, ranks, host->rank_count, host->yield,
                 job->map->binding_required,
                 job->map->binds_if_free && host->unbound == UNBOUND_NOT,
                 .tunnel = spec->tunnel ? address.text : NULL},
    };

    for (int i = 0; i < host->rank_count; i++) {
        int rank = host->ranks[i];
        const struct map_rank *placed = &job->map->ranks[rank];

        ranks[i] = (struct plan_rank){rank,
                                      placed->program,
                                      placed->local_rank,
                                      job->ranks[rank].node_rank,
                                      placed->binding ? placed->binding->cpus : NULL,
                                      placed->gpus,
                                      job_holds(job, rank)};
    }
    network_choice_variables(&at->network, at->host, spec, &message.plan.network);
    add_gpus(&message.plan, &host->devices, spec);
    if (spec->max_restarts || spec->torch)
        strv_take(&message.plan.variables,
                  xasprintf("MUSTER_RESTART_COUNT=%d", job->run->restarts));
    message.plan.torch = spec->torch;
    if (spec->torch)
        torch_add_variables(job, host_index, &message.plan.variables);
    char *json = message_to_frame(&message, 0, &(struct frame){0});

    strv_clear(&message.plan.network);
    strv_clear(&message.plan.gpu_names);
    strv_clear(&message.plan.variables);
    free(ranks);
    return json;
}

void plan_introduce(struct keeper_ref *keeper, const struct job *job)
{
    if (table_get(&keeper->told, job->name))
        return;
    bool is_own = keeper->set == &job->request->keepers;
    char *foreign = is_own ? NULL : plan_describe(job, AUDIENCE_OTHER_RUN);
    keeper_ref_send_job(keeper, job->name, is_own ? job->description : foreign);
    free(foreign);
}

static void send_to_host(struct job *job, int index)
{
    struct keeper_ref *keeper = job_keeper(job, index);
    int reader = job->spawned ? STDIN_NONE : job->request->spec->stdin_rank;
    char *json = plan_encode(job, index);

    plan_introduce(keeper, job);
    keeper_ref_send_plan(keeper, json);
    free(json);
    if (reader == STDIN_ALL || (reader >= 0 && job_host_of(job, reader) == keeper->host))
        input_connect(keeper, job->number);
    job_set_plan_state(job, index, PLAN_SENT);
}

void plan_send(struct job *job)
{
    struct keeper_set *keepers = &job->request->keepers;

    for (int i = 0; i < job->map->host_count; i++) {
        const struct map_host *host = &job->map->hosts[i];

        if (host->rank_count && job->ranks[host->ranks[0]].state == RANK_PLANNED)
            send_to_host(job, i);
    }
    if (job->request->stopped)
        keepers_send(keepers, &(struct message){.type = MSG_SIGNAL, .signal = {SIGSTOP}});
    input_grant(keepers);
}
