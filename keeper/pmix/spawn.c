#include "keeper/pmix/spawn.h"

#include <stdlib.h>
#include <string.h>

#include "keeper/run/environment.h"
#include "util/alloc.h"
#include "util/os/environment.h"

static const struct {
    const char *pmix, *mpi;
} key_names[] = {
    {PMIX_HOST, "host"},
    {PMIX_ADD_HOST, "add-host"},
    {PMIX_HOSTFILE, "hostfile"},
    {PMIX_ADD_HOSTFILE, "add-hostfile"},
    {PMIX_WDIR, "wdir"},
    {PMIX_MAPBY, "map_by"},
    {PMIX_RANKBY, "rank_by"},
    {PMIX_BINDTO, "bind_to"},
    {PMIX_PPR, "ppr"},
    {"pmix.nonpmi", "ompi_non_mpi"},
    {PMIX_PREFIX, "ompi_prefix"},
    {"pmix.mapper", "mapper"},
    {PMIX_DISPLAY_MAP, "display_map"},
    {PMIX_PRELOAD_BIN, "ompi_preload_binary"},
    {PMIX_PRELOAD_FILES, "ompi_preload_files"},
};

/* NULL for a key of PMIx's that MPI has no name for. */
static const char *mpi_key(const char *key)
{
    for (int i = 0; i < COUNT_OF(key_names); i++)
        if (strcmp(key, key_names[i].pmix) == 0)
            return key_names[i].mpi;
    return starts_with(key, "pmix.") ? NULL : key;
}

/* The first of a key wins. */
static void add_entry(struct spawn_program *program, const char *key, const char *value,
                      size_t size)
{
    for (int i = 0; i < program->info_count; i++)
        if (strcmp(program->info[i].key, key) == 0)
            return;
    *APPEND(program->info, program->info_count) =
        (struct entry){.key = key, .value = xstrndup(value, size)};
}

/* A flag that is off is left out. */
static const char *text_of(const pmix_value_t *value)
{
    if (value->type == PMIX_BOOL)
        return value->data.flag ? "true" : NULL;
    return value->type == PMIX_STRING ? value->data.string : NULL;
}

static void add_info(struct spawn_program *program, const pmix_info_t info[], size_t count,
                     const char *cwd)
{
    for (size_t i = 0; i < count; i++) {
        const char *key = mpi_key(info[i].key), *value = text_of(&info[i].value);

        if (key == NULL || value == NULL)
            continue;
        size_t digits = strspn(value, "0123456789");
        if (strcmp(key, "ppr") == 0 && strcmp(value + digits, ":n") == 0) /* from Open MPI 4 */
            add_entry(program, "npernode", value, digits);
        else if (strcmp(key, "wdir") != 0 || strcmp(value, cwd) != 0) /* that is only the default */
            add_entry(program, key, value, strlen(value));
    }
}

/* Open MPI 4, whose personality has no number, calls a peer with one address from its own first
 * one, whatever network that is on. The peer refuses the call, and both wait for ever. */
static bool takes_any_network(const pmix_info_t info[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(info[i].key, PMIX_PERSONALITY) == 0 && text_of(&info[i].value))
            return strcmp(text_of(&info[i].value), "ompi") != 0;
    return true;
}

pmix_status_t spawn_translate(struct spawn_message *spawn, const pmix_info_t job_info[],
                              size_t info_count, const pmix_app_t apps[], size_t program_count)
{
    spawn->cwd = program_count > 0 && apps[0].cwd ? apps[0].cwd : "";
    spawn->takes_any_network = takes_any_network(job_info, info_count);
    for (const pmix_app_t *from = apps; from < apps + program_count; from++) {
        struct spawn_program *program = APPEND(spawn->programs, spawn->program_count);
        bool has_argv = from->argv && from->argv[0];

        if ((from->cmd == NULL && !has_argv) || from->maxprocs < 0)
            return PMIX_ERR_BAD_PARAM;
        program->size = from->maxprocs;
        strv_add(&program->argv, from->cmd ? from->cmd : from->argv[0]);
        strv_add_vector(&program->argv, has_argv ? from->argv + 1 : NULL);
        for (char **entry = from->env; entry && *entry; entry++)
            if (starts_with(*entry, "OMPI_PARENT_PORT=") || !environment_is_rank_identity(*entry))
                strv_add(&program->env, *entry);
        add_info(program, from->info, from->ninfo, spawn->cwd);
        add_info(program, job_info, info_count, spawn->cwd);
    }
    return program_count > 0 ? PMIX_SUCCESS : PMIX_ERR_BAD_PARAM;
}

void spawn_release(struct spawn_message *spawn)
{
    for (int i = 0; i < spawn->program_count; i++) {
        struct spawn_program *program = &spawn->programs[i];

        for (int j = 0; j < program->info_count; j++)
            free((char *)program->info[j].value);
        free(program->info);
        strv_clear(&program->argv);
        strv_clear(&program->env);
    }
    free(spawn->programs);
}

void spawn_drop_defaults(struct spawn_message *spawn, const struct strv *defaults)
{
    for (int i = 0; i < spawn->program_count; i++) {
        struct strv *env = &spawn->programs[i].env;
        int kept = 0;

        for (int j = 0; j < env->count; j++)
            if (!strv_has(defaults, env->items[j]))
                env->items[kept++] = env->items[j];
        if (kept < env->count)
            env->items[kept] = NULL;
        env->count = kept;
    }
}

void spawn_drop_secrets(struct spawn_message *spawn, const struct strv *inherited)
{
    CLEANUP(strv_clear) struct strv secrets = {0};

    for (int i = 0; i < inherited->count; i++)
        if (env_is_secret(inherited->items[i]))
            strv_add(&secrets, inherited->items[i]);
    spawn_drop_defaults(spawn, &secrets);
}
