#include "keeper/start/clean_env.h"

#include <stdlib.h>
#include <string.h>

#include "keeper/run/environment.h"
#include "util/os/elf_file.h"

static bool asks_to_clear(const char *word)
{
    return !strcmp(word, "-i") || !strcmp(word, "-") || !strcmp(word, "--ignore-environment");
}

/* Of the command that follows env's option and assignments. */
static bool command_links_mpi(const struct local_program *program)
{
    struct local_program inner = *program;
    const struct strv *argv = &program->argv;
    int next = 2 + (strcmp(argv->items[2], "--") == 0);
    struct error ignored; /* env will say */

    inner.env = (struct strv){0};
    inner.file = NULL;
    for (; next < argv->count && strchr(argv->items[next], '='); next++)
        env_put(&inner.env, argv->items[next]);
    inner.argv = (struct strv){argv->items + next, argv->count - next};
    bool found = program_find_file(&inner, &ignored) == 0 && elf_needs_mpi(inner.file);

    strv_clear(&inner.env);
    free(inner.file);
    return found;
}

/* Open MPI 5 does not start without a home. */
static bool is_spared(const struct local_job *job, const char *entry)
{
    return environment_is_rank_identity(entry) || strv_has(&job->defaults, entry) ||
           starts_with(entry, "OMPI_MCA_") || starts_with(entry, "MPIR_CVAR_") ||
           starts_with(entry, "HOME=") || (job->plan->tunnel && starts_with(entry, "LD_PRELOAD="));
}

void clean_env_apply(struct local_program *program, const struct local_job *job)
{
    struct strv *argv = &program->argv, spared = {0};

    if (job->run->spec->offer == OFFER_NONE || strcmp(basename(program->file), "env") != 0 ||
        argv->count < 3 || !asks_to_clear(argv->items[1]) || !command_links_mpi(program))
        return;
    for (int i = 0; i < program->env.count; i++)
        if (is_spared(job, program->env.items[i]))
            strv_add(&spared, program->env.items[i]);
    strv_clear(&program->env);
    program->env = spared;
    free(argv->items[1]);
    memmove(argv->items + 1, argv->items + 2, (size_t)--argv->count * sizeof(char *));
}
