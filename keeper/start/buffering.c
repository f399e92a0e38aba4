#include "keeper/start/buffering.h"

#include <stdlib.h>
#include <string.h>

#include "ship/scan/python.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/os/elf_file.h"
#include "util/path.h"

enum {
    SCRIPT_BYTES = 16 << 10, /* that are searched */
    MOST_WORDS = 16          /* of a wrapper's, before its program */
};

/* Standard tools that run the command in their arguments, and write nothing else to stdout. */
static const char *const runners[] = {"chrt",    "env",     "hwloc-bind", "ionice",  "nice",
                                      "nohup",   "numactl", "prlimit",    "setarch", "setsid",
                                      "taskset", "time",    "timeout",    "unshare", "valgrind"};

/* With `needs_shebang`, only a script whose #! line names Python counts. */
static bool script_names_mpi4py(const struct local_program *program, const char *name,
                                bool needs_shebang)
{
    CLEANUP_FREE char *path = path_from(program->directory, name),
                      *text = file_read_start(path, SCRIPT_BYTES);
    bool is_python =
        !needs_shebang ||
        (starts_with(text, "#!") && memmem(text, strcspn(text, "\n"), "python", strlen("python")));

    return is_python && strstr(text, "mpi4py");
}

/* Such as -W or -uX, whose value is the next word. */
static bool takes_setting(const char *option)
{
    const char *letter = strpbrk(option, "cmWX");

    return letter && letter[1] == '\0' && (*letter == 'W' || *letter == 'X');
}

/* In the code after -c, the module after -m, or the script. */
static bool names_mpi4py(const struct local_program *python)
{
    for (int i = 1; i < python->argv.count; i++) {
        const char *word = python->argv.items[i];

        if (strstr(word, "mpi4py"))
            return true;
        if (word[0] != '-')
            return script_names_mpi4py(python, word, false);
        i += takes_setting(word);
    }
    return false;
}

static bool is_mpi_program(struct local_program *program)
{
    if (python_is_interpreter(program->file))
        return !elf_is_self_contained(program->file) && names_mpi4py(program);
    return program_linkage(program) == LINKAGE_MPI ||
           (program_linkage(program) == LINKAGE_OTHER &&
            script_names_mpi4py(program, program->file, true));
}

static bool is_runner(const struct local_program *program)
{
    for (int i = 0; i < COUNT_OF(runners); i++)
        if (strcmp(basename(program->file), runners[i]) == 0)
            return true;
    return false;
}

/* A runner's command starts at the first word that names a program. */
static bool runs_mpi(struct local_program *program)
{
    struct local_program inner = *program;
    struct error ignored;

    if (!is_runner(program))
        return is_mpi_program(program);
    inner.file = NULL;
    inner.linkage = LINKAGE_UNREAD;
    for (int i = 1; i < program->argv.count && i < MOST_WORDS && inner.file == NULL; i++) {
        inner.argv = (struct strv){program->argv.items + i, program->argv.count - i};
        program_find_file(&inner, &ignored);
    }
    bool found = inner.file && runs_mpi(&inner);

    free(inner.file);
    return found;
}

/* MPICH needs none: its MPI_Init does the same unasked. Nor does gfortran, which holds back only
 * what goes to a file. Open MPI's "line buffered" would hold back a progress bar on stderr, and
 * glibc does not switch to it fully once the program has printed. */
void buffering_turn_off(struct local_program *program, struct local_job *job)
{
    local_job_set_default(job, &program->env, "PYTHONUNBUFFERED", "1");
    local_job_set_default(job, &program->env, "OMPI_MCA_ess_base_stream_buffering", "0"); /* 4 */
    local_job_set_default(job, &program->env, "OMPI_MCA_ompi_stream_buffering", "0");     /* 5 */
}

void buffering_choose(struct local_program *program, struct local_job *job)
{
    enum buffering wanted = program->run->spec->buffering;

    program->wants_terminal =
        wanted == BUFFER_TERMINAL || (wanted == BUFFER_MPI_LINES && runs_mpi(program));
    if (wanted == BUFFER_MPI_LINES && !program->wants_terminal)
        buffering_turn_off(program, job);
}
