#include "hnp/launch/spawn.h"

#include <stdlib.h>
#include <string.h>

#include "hnp/launch/soft.h"
#include "hnp/launch/spawn_hosts.h"
#include "hnp/launch/spawn_paths.h"
#include "hnp/launch/survival.h"
#include "util/alloc.h"
#include "util/limits.h"
#include "util/status.h"

static const char *info_get(const struct spawn_program *program, const char *key)
{
    for (int i = program->info_count - 1; i >= 0; i--)
        if (strcmp(program->info[i].key, key) == 0 && program->info[i].value[0])
            return program->info[i].value;
    return NULL;
}

/* Policies are job-wide, so the first program that states one decides. */
static const char *job_info_get(const struct spawn_message *spawn, const char *key)
{
    for (int i = 0; i < spawn->program_count; i++)
        if (info_get(&spawn->programs[i], key))
            return info_get(&spawn->programs[i], key);
    return NULL;
}

/* Returns NULL for a file that has yet to be read, and lists it as awaited. */
static const char *file_text(const struct job *job, struct strv *files, const char *name)
{
    if (spawn_paths_sent_text(job, name))
        return spawn_paths_sent_text(job, name);
    char *path = spawn_paths_on_head(job, name);

    for (int i = 0; i < files->count; i += 2) {
        if (strcmp(files->items[i], path) == 0) {
            free(path);
            return files->items[i + 1];
        }
    }
    strv_take(files, path);
    return NULL;
}

/* Takes `text`, which may be NULL. */
static int map_by(struct map_policy *policy, char *text, const char *origin, struct error *err)
{
    int result = text ? policy_map_by(policy, text, origin, err) : 0;

    free(text);
    return result;
}

static int load_policy_file(const struct job *job, struct strv *files, struct map_policy *policy,
                            struct error *err)
{
    const char *name = policy_wanted_file(policy);

    if (name == NULL)
        return 0;
    const char *text = file_text(job, files, name);
    return text ? policy_load_file(policy, text, strlen(text), err) : -1;
}

static int read_policy(const struct job *job, struct strv *files, struct map_policy *policy,
                       struct error *err)
{
    const struct spawn_message *spawn = &job->spawn.spawn;
    const char *rank_by = job_info_get(spawn, "rank_by"), *bind_to = job_info_get(spawn, "bind_to");
    const char *per_host = job_info_get(spawn, "npernode"), *ppr = job_info_get(spawn, "ppr");
    const char *gpus = job_info_get(spawn, "gpus_per_rank");
    const struct run_spec *spec = job->request->spec;
    struct map_policy info = {0}, none = {0};
    bool failed =
        map_by(&info, xstrdup(job_info_get(spawn, "map_by")), "info key map_by", err) < 0 ||
        map_by(&info, per_host ? xasprintf("ppr:%s:node", per_host) : NULL, "info key npernode",
               err) < 0 ||
        map_by(&info, ppr ? xasprintf("ppr:%s", ppr) : NULL, "info key ppr", err) < 0 ||
        (rank_by && policy_rank_by(&info, rank_by, "info key rank_by", err) < 0) ||
        (bind_to && policy_bind_to(&info, bind_to, "info key bind_to", err) < 0) ||
        (gpus && policy_gpus_per_rank(&info, gpus, "info key gpus_per_rank", err) < 0) ||
        load_policy_file(job, files, &info, err) < 0;

    if (!failed)
        policy_for_spawn(policy, spec->spawns_use_defaults ? &none : &spec->request.policy, &info);
    policy_clear(&info);
    return failed ? -1 : 0;
}

struct host_keys {
    const char *list, *file;
    enum host_syntax list_syntax, file_syntax;
};

/* Appends the hosts of both keys. */
static int read_hosts(const struct job *job, struct strv *files,
                      const struct spawn_program *program, const struct host_keys *keys,
                      struct host_list *hosts, struct error *err)
{
    const char *list = info_get(program, keys->list), *name = info_get(program, keys->file);

    if (list && host_list_parse(hosts, list, strlen(list), keys->list_syntax, keys->list, err) < 0)
        return -1;
    if (name == NULL)
        return 0;
    const char *text = file_text(job, files, name);
    return text ? host_list_parse(hosts, text, strlen(text), keys->file_syntax, name, err) : -1;
}

static int read_placement(const struct job *job, struct strv *files,
                          const struct spawn_program *program, struct host_list *chosen,
                          struct spawn_hosts *all, struct error *err)
{
    static const struct host_keys adding = {"add-host", "add-hostfile", HOSTS_ADD_LIST,
                                            HOSTS_ADD_FILE},
                                  choosing = {"host", "hostfile", HOSTS_LIST, HOSTS_FILE};
    CLEANUP(host_list_clear) struct host_list added = {0};
    bool failed = read_hosts(job, files, program, &adding, &added, err) < 0 ||
                  read_hosts(job, files, program, &choosing, chosen, err) < 0 ||
                  spawn_hosts_add_program(all, &added, chosen, err) < 0;

    return failed ? -1 : 0;
}

static int read_program(const struct job *job, const struct spawn_program *asked,
                        struct launch_program *program, struct error *err)
{
    const struct spawn_message *spawn = &job->spawn.spawn;
    const char *wdir = info_get(asked, "wdir"), *env = info_get(asked, "env"),
               *soft = info_get(asked, "soft");

    if (asked->size < 1 || asked->size > LIMIT_RANKS)
        return fail(err, "it asked for %d processes; the limit is 1 to %d", asked->size,
                    LIMIT_RANKS);
    spawn_paths_read(job, asked, wdir, info_get(asked, "path"), program);
    if (spawn->hint) /* the parent's own OMPI_MCA_ variables follow, and so win */
        strv_add(&program->env, spawn->hint);
    strv_add_all(&program->env, &job->request->spec->run_env);
    strv_add_all(&program->env, &asked->env);
    strv_split(&program->env, env, "\n");
    return soft ? soft_parse(soft, asked->size, &program->soft, err) : 0;
}

static int build_spec(const struct job *job, struct job_spec *spec, struct error *err)
{
    const struct spawn_message *spawn = &job->spawn.spawn;
    int result = read_policy(job, &spec->files, &spec->request.policy, err);
    struct spawn_hosts hosts = {0};

    spec->programs = xcalloc((size_t)spawn->program_count, sizeof *spec->programs);
    for (int i = 0; result == 0 && i < spawn->program_count; i++) {
        const struct spawn_program *asked = &spawn->programs[i];
        struct map_program *placement = APPEND(spec->request.programs, spec->request.program_count);

        placement->rank_count = asked->size;
        if (read_program(job, asked, &spec->programs[i], err) < 0 ||
            read_placement(job, &spec->files, asked, &placement->hosts, &hosts, err) < 0)
            result = -1;
    }
    const char *port = env_get(&spawn->programs[0].env, "OMPI_PARENT_PORT");

    if (port && !job_info_get(spawn, "ompi_non_mpi"))
        spec->parent_port = xstrdup(port);
    spec->parent_waits = spawn->preput_count > 0 || spec->parent_port;
    if (result == 0)
        result = spawn_hosts_claim(&hosts, job->run, &spec->claims, err);
    spawn_hosts_clear(&hosts);
    return result;
}

/* Builds the job's spec, anew after each file that has been read. Claims hosts only after the
 * last. */
static void try_spec(struct job *job, const char *new_text)
{
    struct context *context = job->request->context;
    struct job_spec spec = {.claims.may_ask = job->request->spec->can_ask};
    struct error err;

    strv_add_all(&spec.files, &job->spec.files);
    if (new_text)
        strv_add(&spec.files, new_text);
    int result = job_is_killing(job) ? 0 : build_spec(job, &spec, &err);
    if (job_spec_awaited_file(&spec))
        result = job_spec_read_awaited_file(&spec, context, &err);
    if (result < 0)
        job_refuse(job, STATUS_REFUSED, "%s", err.text);
    job_set_spec(job, &spec);
}

void spawn_begin(struct job *parent, const struct message *request, struct asker asker)
{
    survival_before_spawn(parent, request->from.rank);
    try_spec(job_create_spawned(parent, request, asker), NULL);
}

void spawn_advance(struct job *job)
{
    struct text_file *file = job->spec.reading;
    struct client_ref *client = &job->request->client;

    if (task_is_overdue(&file->task, client->context) && client_is_news(client, file->path))
        client_say(client, "a spawn is still waiting to read %s; is its file server down?",
                   file->path);
    if (!file->task.is_busy && file->text)
        try_spec(job, file->text);
    else if (!file->task.is_busy)
        job_refuse(job, STATUS_REFUSED, "%s", file->err.text);
}
