#include "hnp/core/plan.h"

#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "hnp/core/job.h"
#include "hnp/core/output.h"
#include "hnp/core/post.h"
#include "mapper/display/display.h"
#include "transport/protocol/layout.h"
#include "util/limits.h"
#include "util/status.h"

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
static struct job_program describe_app(const struct job *job, int app, enum audience audience)
{
    const struct program *program = &job->programs[app];
    const struct strv *inherited = &job->run->options->run.inherited;
    struct job_program described = {
        .argv = program->argv,
        .cwd = program->cwd,
        .cwd_is_default = program->cwd_is_default,
        .path = program->path,
        .size = job->map->program_sizes[app],
    };

    for (int i = 0; audience != AUDIENCE_OTHER_RUN && i < program->env.count; i++)
        if (audience == AUDIENCE_OWN_RUN || !strv_has(inherited, program->env.items[i]))
            strv_add(&described.env, program->env.items[i]);
    return described;
}

char *plan_describe(const struct job *job, enum audience audience)
{
    const struct map *map = job->map;
    struct job_program *apps = xcalloc((size_t)map->program_count, sizeof *apps);
    struct ints layout;
    char *hosts = lay_out(map, &layout);

    for (int app = 0; app < map->program_count; app++)
        apps[app] = describe_app(job, app, audience);
    struct message message = {
        .type = MSG_JOB,
        .job =
            {
                .job = audience == AUDIENCE_OTHER_RUN ? 0 : job->number,
                .name = audience == AUDIENCE_USER ? "" : job->name,
                .size = map->rank_count,
                .universe = job->universe,
                .spawned = job->spawned,
                .stdin_rank = job->spawned ? STDIN_NONE : job->run->options->run.stdin_rank,
                .programs = apps,
                .program_count = map->program_count,
                .hosts = hosts,
                .layout = layout,
                .preput = job->spawn.spawn.preput,
                .preput_count = job->spawn.spawn.preput_count,
            },
    };
    char *json = message_to_frame(&message, 0, &(struct frame){0});
    for (int app = 0; app < map->program_count; app++)
        strv_clear(&apps[app].env);
    free(apps);
    free(hosts);
    free(layout.items);
    return json;
}

/* The caller frees the result, which is the frame's head. */
static char *encode_plan(const struct job *job, const struct map_host *host, struct frame *frame)
{
    struct plan_rank *procs = xcalloc((size_t)host->rank_count, sizeof *procs);
    struct message message = {
        .type = MSG_PLAN,
        .plan = {PLAN_VERSION, job->number, host->name, procs, host->rank_count, host->yield,
                 job->map->binding_required},
    };

    for (int i = 0; i < host->rank_count; i++) {
        int rank = host->ranks[i];
        const struct map_rank *placed = &job->map->ranks[rank];

        procs[i] = (struct plan_rank){rank, placed->program, placed->local_rank,
                                      job->ranks[rank].node_rank,
                                      placed->binding ? placed->binding->cpus : NULL};
    }
    char *json = message_to_frame(&message, 0, frame);
    free(procs);
    return json;
}

static void send_to_host(struct job *job, int index)
{
    const struct map_host *host = &job->map->hosts[index];
    struct post *post = post_find(job->run, job->hosts[index].node);
    int reader = job->spawned ? STDIN_NONE : job->run->options->run.stdin_rank;
    struct frame frame;
    char *json = encode_plan(job, host, &frame);

    post_introduce(post, job);
    post_send_frame(post, &frame);
    post->plans++;
    free(json);
    post->takes_stdin |=
        reader == STDIN_ALL || (reader >= 0 && job_node(job, reader) == post->node);
    job->hosts[index].starting = true;
    job->starting_hosts++;
}

void plan_send(struct job *job)
{
    struct run *run = job->run;
    long before = run->sent_bytes;

    for (int i = 0; i < job->map->host_count; i++) {
        const struct map_host *host = &job->map->hosts[i];

        if (host->rank_count && job->ranks[host->ranks[0]].state == RANK_PLANNED)
            send_to_host(job, i);
    }
    run->plan_bytes += run->sent_bytes - before;
    if (run->stopped)
        posts_send(run, &(struct message){.type = MSG_SIGNAL, .signal = {SIGSTOP}});
    input_grant(run);
}

/* Each line is the wire's own text of the plan, with that of the description as one more field. */
static void display_plans(FILE *out, const struct job *job)
{
    char *shared = plan_describe(job, AUDIENCE_USER);

    for (int i = 0; i < job->map->host_count; i++) {
        struct frame frame;

        if (job->map->hosts[i].rank_count == 0)
            continue;
        char *json = encode_plan(job, &job->map->hosts[i], &frame);
        fprintf(out, "%.*s,\"shared\":%s}\n", (int)frame.head.size - 1, json, shared);
        free(json);
    }
    free(shared);
}

/* Job 1 gets the path itself, and job 2 of "map.svg" gets "map.2.svg". */
static void save_svg(struct job *job, const char *path)
{
    const char *dot = strrchr(path, '.');
    int stem = dot && !strchr(dot, '/') ? (int)(dot - path) : (int)strlen(path);
    char *name =
        job->spawned ? xasprintf("%.*s.%d%s", stem, path, job->number, path + stem) : xstrdup(path);
    struct text text;

    display_svg(text_open(&text), job->map, job->number);
    char *svg = text_close(&text);
    if (text.size < LIMIT_FRAME_BYTES - PATH_MAX * 8)
        run_tell(job->run,
                 &(struct message){.type = MSG_SAVE, .data = {svg, text.size}, .text = {name}});
    else
        job_refuse(job, STATUS_REFUSED,
                   "the picture for --map-svg would pass %d MiB; use --display-map",
                   LIMIT_FRAME_BYTES >> 20);
    free(svg);
    free(name);
}

void plan_display(struct job *job)
{
    const struct display_options *wanted = &job->run->options->run.display;
    struct text text;
    FILE *out = text_open(&text);

    if (job->map->note)
        run_say(job->run, "%s", job->map->note);
    if (wanted->allocation)
        display_allocation(out, job->map, job->number);
    if (wanted->explain)
        display_explain(out, job->map, job->number);
    if (wanted->map)
        display_map(out, job->map, job->number);
    if (wanted->devel_map)
        display_devel_map(out, job->map, job->number);
    if (wanted->bindings)
        display_bindings(out, job->map, job->number);
    if (wanted->plan)
        display_plans(out, job);
    run_print(job->run, FRAME_STDOUT, &text);
    if (wanted->svg_path)
        save_svg(job, wanted->svg_path);
}
