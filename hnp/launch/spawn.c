#include "hnp/launch/spawn.h"

#include <stdlib.h>
#include <string.h>

#include "hnp/launch/soft.h"
#include "hnp/launch/spawn_hosts.h"
#include "hnp/launch/spawn_paths.h"
#include "hnp/launch/spawn_rights.h"
#include "hnp/launch/survival.h"
#include "hnp/run/spawn_keys.h"
#include "mapper/policy/threads.h"
#include "util/alloc.h"
#include "util/limits.h"
#include "util/status.h"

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

static int load_policy_file(const struct job *job, struct strv *files, struct map_policy *policy,
                            struct error *err)
{
    const char *name = policy_wanted_file(policy);

    if (name == NULL)
        return 0;
    const char *text = file_text(job, files, name);
    return text ? policy_load_file(policy, text, strlen(text), err) : -1;
}

/* Fills `policy` with what the program's keys state. Returns 1 if it has such a key, or else 0. */
static int read_policy(const struct job *job, struct strv *files,
                       const struct spawn_program *program, struct map_policy *policy,
                       struct error *err)
{
    static const struct {
        const char *key, *before, *after;
        policy_setter *set;
    } keys[] = {
        {"map_by", "", "", policy_map_by},
        {"npernode", "ppr:", ":node", policy_map_by},
        {"ppr", "ppr:", "", policy_map_by},
        {"rank_by", "", "", policy_rank_by},
        {"bind_to", "", "", policy_bind_to},
        {"threads_per_rank", "", "", policy_threads_per_rank},
        {"gpus_per_rank", "", "", policy_gpus_per_rank},
    };
    bool has_any = false;

    for (int i = 0; i < COUNT_OF(keys); i++) {
        const char *value = spawn_key(program, keys[i].key);

        if (value == NULL)
            continue;
        CLEANUP_FREE char *text = xasprintf("%s%s%s", keys[i].before, value, keys[i].after),
                          *origin = xasprintf("info key %s", keys[i].key);

        if (keys[i].set(policy, text, origin, err) < 0)
            return -1;
        has_any = true;
    }
    return load_policy_file(job, files, policy, err) < 0 ? -1 : has_any;
}

static bool have_same_keys(const struct spawn_program *one, const struct spawn_program *other)
{
    CLEANUP_FREE char *keys = spawn_policy_keys(one), *others = spawn_policy_keys(other);

    return strcmp(keys, others) == 0;
}

/* As on a command line, the first program's keys are the default for the rest. Programs often share
 * one info object, and are then mapped as one. */
static int read_policies(const struct job *job, struct strv *files, struct map_request *request,
                         struct error *err)
{
    const struct spawn_message *spawn = &job->spawn.spawn;
    const struct run_spec *spec = job->request->spec;
    struct map_policy run = spec->request.policy;
    CLEANUP(policy_clear) struct map_policy first = {0};

    if (read_policy(job, files, &spawn->programs[0], &first, err) < 0)
        return -1;
    for (int i = 0; i < spawn->program_count; i++) {
        struct map_program *program = &request->programs[i];
        CLEANUP(policy_clear) struct map_policy own = {0};
        int result = have_same_keys(&spawn->programs[i], spawn->programs)
                         ? 0
                         : read_policy(job, files, &spawn->programs[i], &own, err);

        if (result < 0 || policy_promote(&first, &own, err) < 0)
            return -1;
        if (result > 0) {
            program->policy = xmalloc(sizeof *program->policy);
            policy_copy(program->policy, &own);
        }
    }
    if (spec->spawns_use_defaults)
        run = (struct map_policy){.sees_all_gpus = run.sees_all_gpus};
    policy_for_spawn(&request->policy, &run, &first);
    return 0;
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
    const char *list = spawn_key(program, keys->list);
    const char *name = keys->file ? spawn_key(program, keys->file) : NULL;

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
                                  choosing = {"host", "hostfile", HOSTS_LIST, HOSTS_FILE},
                                  hydras = {"hosts", .list_syntax = HOSTS_HYDRA_LIST};
    CLEANUP(host_list_clear) struct host_list added = {0};
    bool failed =
        read_hosts(job, files, program, &adding, &added, err) < 0 ||
        read_hosts(job, files, program, &choosing, chosen, err) < 0 ||
        (chosen->count == 0 && read_hosts(job, files, program, &hydras, chosen, err) < 0) ||
        spawn_hosts_add_program(all, &added, chosen, err) < 0;

    return failed ? -1 : 0;
}

static int read_program(const struct job *job, const struct spawn_program *asked, int threads,
                        struct launch_program *program, struct error *err)
{
    const struct spawn_message *spawn = &job->spawn.spawn;
    const char *wdir = spawn_key(asked, "wdir"), *env = spawn_key(asked, "env"),
               *soft = spawn_key(asked, "soft");

    if (asked->size < 1 || asked->size > LIMIT_RANKS)
        return fail(err, "it asked for %d processes; the limit is 1 to %d", asked->size,
                    LIMIT_RANKS);
    spawn_paths_read(job, asked, wdir, spawn_key(asked, "path"), program);
    if (spawn->hint) /* the parent's own OMPI_MCA_ variables follow, and so win */
        strv_add(&program->env, spawn->hint);
    strv_add_all(&program->env, &job->request->spec->run_env);
    add_threads_variable(&program->env, threads);
    strv_add_all(&program->env, &asked->env);
    strv_split(&program->env, env, "\n");
    return soft ? soft_parse(soft, asked->size, &program->soft, err) : 0;
}

static int build_spec(const struct job *job, struct job_spec *spec, struct error *err)
{
    const struct spawn_message *spawn = &job->spawn.spawn;
    struct spawn_hosts hosts = {0};

    spec->programs = xcalloc((size_t)spawn->program_count, sizeof *spec->programs);
    for (int i = 0; i < spawn->program_count; i++)
        APPEND(spec->request.programs, spec->request.program_count)->rank_count =
            spawn->programs[i].size;
    int result = read_policies(job, &spec->files, &spec->request, err);

    for (int i = 0; result == 0 && i < spawn->program_count; i++) {
        const struct spawn_program *asked = &spawn->programs[i];
        struct map_program *placement = &spec->request.programs[i];
        int threads = program_policy(&spec->request, i).threads_per_rank.value;

        if (read_program(job, asked, threads, &spec->programs[i], err) < 0 ||
            read_placement(job, &spec->files, asked, &placement->hosts, &hosts, err) < 0)
            result = -1;
        placement->threads =
            threads_in_environment(&job->request->spec->inherited, &spec->programs[i].env);
    }
    const char *port = env_get(&spawn->programs[0].env, "OMPI_PARENT_PORT");

    if (port && !spawn_key(&spawn->programs[0], "ompi_non_mpi"))
        spec->parent_port = xstrdup(port);
    spec->parent_waits = spawn->preput_count > 0 || spec->parent_port;
    if (result == 0)
        result = spawn_hosts_claim(&hosts, job, &spec->claims, err);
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
        result = job_spec_read_awaited_file(&spec, job->request->spec->cwd, context, &err);
    if (result < 0)
        job_refuse(job, STATUS_REFUSED, "%s", err.text);
    job_set_spec(job, &spec);
}

void spawn_begin(struct job *parent, const struct message *request, struct asker asker)
{
    for (int i = 0; i < request->spawn.program_count; i++)
        spawn_keys_note_ignored(&request->spawn.programs[i], &parent->request->client);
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
    if (file->task.is_busy)
        return;
    if (file->text && spawn_check_file(job, file, &file->err) == 0)
        try_spec(job, file->text);
    else
        job_refuse(job, STATUS_REFUSED, "%s", file->err.text);
}
