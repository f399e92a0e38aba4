#include "hnp/run/plan.h"

#include <signal.h>
#include <stdlib.h>

#include "hnp/network/relay.h"
#include "hnp/run/run.h"
#include "hnp/run/torch.h"
#include "hnp/run/visible_gpus.h"
#include "transport/protocol/layout.h"
#include "util/alloc.h"
#include "util/os/environment.h"

/* Numbers the hosts in the order of their lowest ranks, which keeps the layout regular. */
static char *lay_out(const struct map *map, struct ints *layout)
{
    CLEANUP_FREE int *host_of_rank = xcalloc((size_t)map->rank_count, sizeof *host_of_rank);
    CLEANUP_FREE char **names = xcalloc((size_t)map->used_host_count, sizeof *names);

    for (int rank = 0; rank < map->rank_count; rank++) {
        const struct map_host *host = &map->hosts[map->ranks[rank].host];

        names[host->position] = host->name;
        host_of_rank[rank] = host->position;
    }
    layout_encode(host_of_rank, map->rank_count, layout);

    return hostnames_fold(names, map->used_host_count);
}

/* The caller clears the result's `env`. Its other fields are borrowed. */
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
        if (audience == AUDIENCE_OWN_RUN ||
            !(strv_has(inherited, program->env.items[i]) || env_is_secret(program->env.items[i])))
            strv_add(&described.env, program->env.items[i]);
    return described;
}

char *plan_describe(const struct job *job, enum audience audience)
{
    const struct map *map = job->map;
    CLEANUP_FREE struct job_program *programs =
        xcalloc((size_t)map->program_count, sizeof *programs);
    const struct job *parent = run_find_job(job->run, job->spawn.from.job);
    struct ints layout;
    CLEANUP_FREE char *hosts = lay_out(map, &layout);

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
    free(layout.items);
    return json;
}

/* A keeper treats a plan's ranks alike, so the strictest of their programs decides. */
static void describe_binding(struct plan_message *plan, const struct map *map,
                             const struct map_host *host)
{
    bool is_any_bound = false, may_unbind = true;

    for (int i = 0; i < host->rank_count; i++) {
        const struct map_rank *rank = &map->ranks[host->ranks[i]];
        const struct map_group *group = &map->groups[rank->group];

        plan->must_bind |= group->binding_required;
        is_any_bound |= rank->binding != NULL;
        may_unbind &= rank->gpus.count == 0 && (group->binds_if_free || rank->binding == NULL);
    }
    plan->if_free = is_any_bound && may_unbind;
}

/* Free the result with clear_plan(). */
static struct message make_plan(const struct job *job, int host_index)
{
    const struct map_host *host = &job->map->hosts[host_index];
    const struct job_host *at = &job->hosts[host_index];
    const struct run_spec *spec = job->request->spec;
    const struct run_network *network = &job->run->network;
    struct plan_message plan = {
        .version = PLAN_VERSION,
        .job = job->number,
        .host = host->name,
        .ranks = xcalloc((size_t)host->rank_count, sizeof *plan.ranks),
        .rank_count = host->rank_count,
        .yield = host->yield,
        .tunnel = network->has_tunnel ? xstrdup(relay_address(at->host).text) : NULL,
        .direct_ip = network->direct_ip,
        .has_own_files = job->has_own_files,
        .torch = spec->torch,
    };

    for (int i = 0; i < host->rank_count; i++) {
        int rank = host->ranks[i];
        const struct map_rank *placed = &job->map->ranks[rank];

        plan.ranks[i] = (struct plan_rank){rank,
                                           placed->program,
                                           placed->local_rank,
                                           job->ranks[rank].node_rank,
                                           placed->binding ? placed->binding->cpus : NULL,
                                           placed->gpus,
                                           .held = job_holds(job, rank)};
    }
    run_network_variables(network, at->host, &plan.network);
    run_network_extend_exclusions(network, at->host, &plan.variables);
    describe_binding(&plan, job->map, host);
    visible_gpus_add(&plan, job->map, host_index, spec->torch);
    if (run_may_restart(spec) || spec->torch)
        env_set_number(&plan.variables, "MUSTER_RESTART_COUNT", job->run->attempts.number - 1);
    if (spec->torch)
        torch_add_variables(job, host_index, &plan);
    return (struct message){.type = MSG_PLAN, .plan = plan};
}

static void clear_plan(struct plan_message *plan)
{
    for (int i = 0; i < plan->rank_count; i++)
        strv_clear(&plan->ranks[i].variables);
    strv_clear(&plan->network);
    strv_clear(&plan->gpu_names);
    strv_clear(&plan->variables);
    strv_clear(&plan->defaults);
    free((char *)plan->tunnel);
    free(plan->ranks);
}

char *plan_encode(const struct job *job, int host_index)
{
    struct message message = make_plan(job, host_index);
    char *json = message_to_frame(&message, 0, &(struct frame){0});

    clear_plan(&message.plan);
    return json;
}

void plan_introduce(struct keeper_ref *keeper, const struct job *job)
{
    if (table_get(&keeper->told, job->name))
        return;
    bool is_own = keeper->set == &job->request->keepers;
    CLEANUP_FREE char *foreign = is_own ? NULL : plan_describe(job, AUDIENCE_OTHER_RUN);
    keeper_ref_send_job(keeper, job->name, is_own ? job->description : foreign);
}

static void send_to_host(struct job *job, int index, reply_handler *handle)
{
    struct keeper_ref *keeper = job_keeper(job, index);
    int reader = job->spawned ? STDIN_NONE : job->request->spec->stdin_rank;
    struct message message = make_plan(job, index);

    plan_introduce(keeper, job);
    keeper_ref_send_plan(keeper, &job->hosts[index].plan, &message, handle, &job->hosts[index]);
    clear_plan(&message.plan);
    if (reader == STDIN_ALL || (reader >= 0 && job_host_of(job, reader) == keeper->host))
        input_connect(keeper, job->number);
    job->starting_hosts++;
}

void plan_send(struct job *job, reply_handler *handle)
{
    struct keeper_set *keepers = &job->request->keepers;

    for (int i = 0; i < job->map->host_count; i++) {
        const struct map_host *host = &job->map->hosts[i];

        if (host->rank_count && job->ranks[host->ranks[0]].state == RANK_PLANNED)
            send_to_host(job, i, handle);
    }
    if (job->request->stopped)
        keepers_send(keepers, &(struct message){.type = MSG_SIGNAL, .signal.number = SIGSTOP});
    input_grant(keepers);
}
