#include "keeper/start/program.h"

#include <errno.h>
#include <fcntl.h>
#include <paths.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include "keeper/files/view.h"
#include "keeper/os/exec.h"
#include "keeper/run/environment.h"
#include "keeper/start/config_files.h"
#include "ship/archive/places.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/os/elf_file.h"
#include "util/os/libraries.h"
#include "util/path.h"
#include "util/status.h"

enum {
    HEAD_BYTES = 256 /* as much of a file as the kernel reads to tell what it is */
};

void program_init(struct local_program *program, const struct local_run *run,
                  const struct job_program *spec)
{
    *program = (struct local_program){
        .run = run, .spec = spec, .cwd = xstrdup(spec->cwd), .path = xstrdup(spec->path)};
    strv_add_all(&program->env, &run->env);
    strv_add_all(&program->argv, &spec->argv);
    environment_add_program(&program->env, spec, run->spec->prefix);
}

void program_release(struct local_program *program)
{
    strv_clear(&program->env);
    strv_clear(&program->argv);
    strv_clear(&program->places.paths);
    free(program->cwd);
    free(program->path);
    free(program->directory);
    free(program->file);
}

static int status_for(int error)
{
    return error == ENOENT || error == ENOTDIR ? STATUS_NOT_FOUND : STATUS_CANNOT_EXECUTE;
}

/* Returns 0, or why the path cannot be entered or executed as a file of that type. */
static int check_access(const char *path, mode_t type)
{
    struct stat status;

    if (stat(path, &status) < 0)
        return errno;
    if ((status.st_mode & S_IFMT) != type)
        return type == S_IFDIR ? ENOTDIR : S_ISDIR(status.st_mode) ? EISDIR : EACCES;
    return access(path, X_OK) < 0 ? errno : 0;
}

int program_explain_directory(const struct local_program *program, int error, struct error *err)
{
    error_set(err, "cannot enter the working directory %s: %s; create it there, or change --wdir",
              program->directory, strerror(error));
    return status_for(error);
}

static bool is_in_work(const struct local_program *program)
{
    return place_within(program->run->files->work.path, program->directory) != NULL;
}

int program_find_directory(struct local_program *program, struct error *err)
{
    const struct job_program *spec = program->spec;
    struct run_files *files = program->run->files;
    const char *home = getenv("HOME");
    bool in_work = program->cwd == NULL;
    int status = 0, error = 0;

    if (in_work && run_files_make_work(files, err) < 0)
        status = STATUS_CANNOT_EXECUTE;
    program->directory = xstrdup(in_work ? files->work.path : program->cwd);
    if (status == 0 && spec->makes_cwd && path_make_folders(program->directory, ACCESSPERMS) < 0)
        error = errno;
    if (status == 0 && (error || (error = check_access(program->directory, S_IFDIR))) &&
        !spec->cwd_is_default)
        status = program_explain_directory(program, error, err);
    if (status || error) {
        bool use_home = !status && home && check_access(home, S_IFDIR) == 0;

        free(program->directory);
        program->directory = xstrdup(use_home ? home : "/");
    }
    if (status == 0 && program->shipped.offer && is_in_work(program))
        relocation_link_programs(program->shipped, program->directory, &program->argv);
    if (status == 0)
        env_set(&program->env, "PWD", program->directory);
    return status;
}

void program_add_notes(const struct local_program *program, struct strv *notes)
{
    if (program->directory && program->cwd && strcmp(program->directory, program->cwd) != 0)
        strv_take(notes,
                  xasprintf("cannot enter %s, so the ranks there start in %s; --wdir chooses",
                            program->cwd, program->directory));
}

static void list_candidates(struct strv *candidates, const struct local_program *program,
                            const char *name)
{
    const char *path = env_get(&program->env, "PATH");

    if (name[0] != '/')
        path_split_search(candidates, program->path, program->directory, name);
    if (strchr(name, '/') == NULL)
        path_split_search(candidates, path ? path : _PATH_DEFPATH, program->directory, name);
    strv_take(candidates, path_from(program->directory, path_without_dot(name)));
}

static int explain_refusal(const char *file, int error, struct error *err)
{
    struct statvfs system;
    const char *fix = "";

    if (error == EACCES && statvfs(file, &system) == 0)
        fix = system.f_flag & ST_NOEXEC ? "; its file system is mounted noexec"
                                        : "; make it executable with chmod +x";
    error_set(err, "cannot execute %s: %s%s", file, strerror(error), fix);
    return STATUS_CANNOT_EXECUTE;
}

/* Takes the first candidate that can run. Failing that, the first that exists is to blame. */
static int choose(struct local_program *program, const struct strv *candidates, bool searched,
                  struct error *err)
{
    int status = STATUS_NOT_FOUND;

    for (int i = 0; i < candidates->count; i++) {
        const char *file = candidates->items[i];
        int error = check_access(file, S_IFREG);

        if (error == 0) {
            program->file = xstrdup(file);
            return 0;
        }
        bool exists = searched ? access(file, F_OK) == 0 : status_for(error) != STATUS_NOT_FOUND;
        if (exists && status == STATUS_NOT_FOUND)
            status = explain_refusal(file, error, err);
    }
    return status;
}

int program_find_file(struct local_program *program, struct error *err)
{
    const char *name = program->argv.count ? program->argv.items[0] : "";
    bool searched = strchr(name, '/') == NULL;
    CLEANUP(strv_clear) struct strv candidates = {0};

    if (program->run->files->work.made && name[0] && name[0] != '/' && !strstr(name, "../")) {
        if (is_in_work(program))
            strv_take(&candidates, path_from(program->directory, name));
        strv_take(&candidates, path_from(program->run->files->work.path, name));
    }
    if (name[0])
        list_candidates(&candidates, program, name);
    int status = choose(program, &candidates, searched, err);
    if (status == STATUS_NOT_FOUND)
        error_set(err, "%s: program not found%s%s; check the name, or send it with --ship",
                  name[0] ? name : "''",
                  searched         ? " on PATH or in "
                  : name[0] == '/' ? ""
                                   : " in ",
                  name[0] == '/' ? "" : program->directory);
    return status;
}

/* Replaces a PATH or NAME=PATH in the parent's run directory by the same in this host's. */
static void move_into_work(const struct local_job *job, char **word)
{
    const char *equals = strchr(*word, '='), *path = **word != '/' && equals ? equals + 1 : *word;
    const char *rest = place_within_any(&job->spec->places.work, path);
    struct error ignored; /* whoever uses the path will say */

    if (rest == NULL)
        return;
    run_files_make_work(job->run->files, &ignored);
    char *moved =
        xasprintf("%.*s%s%s", (int)(path - *word), *word, job->run->files->work.path, rest);

    free(*word);
    *word = moved;
}

static void move_all_into_work(const struct local_job *job, struct strv *words)
{
    for (int i = 0; i < words->count; i++)
        move_into_work(job, &words->items[i]);
}

static void move_parents_paths(struct local_program *program, const struct local_job *job)
{
    const char *cwd = program->spec->cwd,
               *in_tree = cwd ? place_within_any(&job->spec->places.trees, cwd) : NULL;
    CLEANUP(strv_clear) struct strv folders = {0};

    if (in_tree && check_access(cwd, S_IFDIR)) {
        free(program->cwd);
        program->cwd =
            xasprintf("%s%s", program->shipped.offer ? program->shipped.root : "", in_tree);
    } else if (cwd) {
        move_into_work(job, &program->cwd);
    }
    move_all_into_work(job, &program->argv);
    move_all_into_work(job, &program->env);
    strv_split(&folders, program->path, ":");
    move_all_into_work(job, &folders);
    free(program->path);
    program->path = strv_join(&folders, ":");
}

static void lead_into_directory(struct local_program *program, const struct directory_paths *paths)
{
    CLEANUP_FREE char *cwd = program->cwd, *path = program->path;
    const char *rest = place_within(paths->spelled, cwd);

    rest = rest ? rest : place_within(paths->home, cwd);
    program->cwd = rest ? xasprintf("%s%s", paths->path, rest) : xstrdup(cwd);
    program->path = path ? paths_to_host(paths, path) : NULL;
    for (int i = 0; i < program->argv.count; i++) {
        CLEANUP_FREE char *word = program->argv.items[i];

        program->argv.items[i] = paths_argument_to_host(paths, word);
    }
    for (int i = 0; paths->is_moved && !paths->is_partial && i < program->env.count; i++) {
        CLEANUP_FREE char *entry = program->env.items[i];

        program->env.items[i] = paths_to_host(paths, entry);
    }
}

/* --wdir names the host's own directory. A spawn's paths mean what they do for its parent. */
static bool uses_users_directory(const struct local_program *program, const struct local_job *job)
{
    return job->run->directory.path && program->cwd &&
           (program->spec->cwd_is_default || job->spec->spawned);
}

static bool runs_shipped(const struct local_program *program)
{
    return program->shipped.offer && !program->shipped.offer->is_head;
}

static void lead_into_tree(struct local_program *program, struct local_job *job)
{
    view_protect(job->run, program->shipped.root);
    places_begin(&program->places, program->shipped, job, &program->env);
    relocation_variables(program->shipped, job, &program->env);
    places_lead_arguments(&program->places, program->shipped, &program->env, &program->argv);
}

static void relocate(struct local_program *program, struct local_job *job, int index,
                     const struct receiver *receiver)
{
    CLEANUP_FREE char *preloaded = strv_join(&receiver->library_folders, ":");

    program->shipped = receiver_find(receiver, job->spec->job);
    program->shipped.directory = uses_users_directory(program, job) ? &job->run->directory : NULL;
    if (program->shipped.offer)
        relocation_command(program->shipped, index, &program->argv);
    if (runs_shipped(program))
        lead_into_tree(program, job);
    if (job->spec->places.work.count || job->spec->places.trees.count)
        move_parents_paths(program, job);
    if (program->shipped.directory)
        lead_into_directory(program, program->shipped.directory);
    if (preloaded[0])
        environment_prepend(&program->env, "LD_LIBRARY_PATH", preloaded);
}

/* Open MPI tries each kind of shared memory before it takes mmap, and a rank that is killed in that
 * moment leaves a file in /dev/shm that nothing proves to be ours. */
static void choose_shared_memory(struct local_job *job, struct local_program *program)
{
    for (int i = 0; i < program->env.count; i++)
        if (starts_with(program->env.items[i], "OMPI_MCA_shmem") ||
            starts_with(program->env.items[i], "OMPI_MCA_mca_")) /* which name other files */
            return;
    if (offers_pmix(job->run->spec->offer) && !open_mpi_files_mention(program, "shmem"))
        local_job_set_default(job, &program->env, "OMPI_MCA_shmem", "mmap");
}

int program_prepare(struct local_program *program, struct local_job *job, int index,
                    const struct receiver *receiver, struct error *err)
{
    int status;

    program_init(program, job->run, &job->spec->programs[index]);
    relocate(program, job, index, receiver);
    if ((status = program_find_directory(program, err)))
        return status;
    if (runs_shipped(program))
        places_lead_script(&program->places, program->shipped, job->run->files, &program->env,
                           &program->argv);
    if ((status = program_find_file(program, err)))
        return status;
    environment_add_job(&program->env, job, index, program->directory);
    choose_shared_memory(job, program);
    return 0;
}

enum linkage program_linkage(struct local_program *program)
{
    if (program->linkage == LINKAGE_UNREAD)
        program->linkage = elf_is_self_contained(program->file) ? LINKAGE_LIBC_ONLY
                           : elf_needs_mpi(program->file)       ? LINKAGE_MPI
                                                                : LINKAGE_OTHER;
    return program->linkage;
}

bool program_is_bare_script(const struct local_program *program)
{
    size_t size;
    CLEANUP_FREE char *head = file_read(program->file, HEAD_BYTES, &size);

    return head == NULL || (strlen(head) == size && !starts_with(head, "#!"));
}

static void explain_interpreter(const char *file, const char *line, int error, struct error *err)
{
    const char *name = line + strspn(line, " \t");
    int size = (int)strcspn(name, " \t\r\n");

    if (name[size] == '\r')
        error_set(err,
                  "cannot execute %s: a carriage return follows the name of its interpreter %.*s; "
                  "convert its CRLF line ends with dos2unix",
                  file, size, name);
    else
        error_set(err, "cannot execute %s: its interpreter %.*s: %s; mend its #! line", file, size,
                  name, strerror(error));
}

int program_explain_exec(const struct local_program *program, int error, struct error *err)
{
    const char *file = program->file;
    CLEANUP_FREE char *head = file_read_start(file, HEAD_BYTES);

    if (error == E2BIG)
        error_set(err, "cannot execute %s: its arguments and environment are too long", file);
    else if (starts_with(head, "#!") && (error == ENOENT || error == EACCES))
        explain_interpreter(file, head + 2, error, err);
    else if (error == ENOEXEC || (error == ENOENT && head[0]))
        error_set(err, "cannot execute %s: %s; build it for this host", file,
                  error == ENOEXEC ? "it is not a program for this architecture"
                                   : "the dynamic loader (interpreter) that it names is missing");
    else
        explain_refusal(file, error, err);
    return STATUS_CANNOT_EXECUTE;
}

static void read_ldd(FILE *stream, struct strv *found, struct strv *missing)
{
    CLEANUP_FREE char *line = NULL;
    size_t capacity = 0;

    while (getline(&line, &capacity, stream) > 0)
        libraries_read_listed(line, found, missing);
}

void program_list_libraries(const struct local_program *program, struct strv *found,
                            struct strv *missing)
{
    struct exec_failure failure;
    int ends[2];

    if (pipe2(ends, O_CLOEXEC) < 0)
        return;
    struct exec_command command = {
        .file = "/usr/bin/ldd",
        .directory = program->directory,
        .argv = (char *const[]){"ldd", "--", program->file, NULL},
        .env = program->env.items,
        .stdio = {STDIN_FILENO, ends[1], ends[1]},
        .pmi = -1,
        .limits = &program->run->limits,
    };
    pid_t pid = exec_start(&command, &failure);
    close(ends[1]);
    FILE *stream = must_have(fdopen(ends[0], "r"));
    read_ldd(stream, found, missing);
    fclose(stream);
    if (pid > 0)
        waitpid(pid, NULL, 0);
}
