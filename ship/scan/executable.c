#include "ship/scan/executable.h"

#include <fnmatch.h>
#include <paths.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ship/scan/python.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/os/elf_file.h"
#include "util/path.h"

bool executable_is_file(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

static char *search(const char *list, const char *name, const char *cwd)
{
    CLEANUP(strv_clear) struct strv paths = {0};
    char *found = NULL;

    path_split_search(&paths, list, cwd, name);
    for (int i = 0; i < paths.count && found == NULL; i++)
        found = executable_is_file(paths.items[i]) ? xstrdup(paths.items[i]) : NULL;
    return found;
}

char *executable_search(const struct strv *env, const char *name, const char *cwd)
{
    return strchr(name, '/')
               ? NULL
               : search(env_get(env, "PATH") ? env_get(env, "PATH") : _PATH_DEFPATH, name, cwd);
}

char *executable_locate(const struct job_program *program, const char *name, const char *cwd)
{
    char *found = search(program->path, name, cwd);

    if (found == NULL)
        found = executable_search(&program->env, name, cwd);
    return found ? found : search(".", path_without_dot(name), cwd);
}

bool executable_is_program(const char *path)
{
    CLEANUP_FREE char *start =
        executable_is_file(path) ? file_read_start(path, SCRIPT_BYTES) : NULL;

    return start && (starts_with(start, "#!") || starts_with(start, "\177ELF"));
}

bool executable_is_standard_folder(const char *folder)
{
    return fnmatch("?(/usr)/?(s)bin", folder, FNM_EXTMATCH) == 0;
}

bool executable_is_standard_tool(const char *path)
{
    CLEANUP_FREE char *folder = path_folder(path);

    return executable_is_standard_folder(folder) && !python_is_interpreter(path) &&
           !elf_needs_mpi(path);
}

bool executable_is_shell(const char *path)
{
    return fnmatch("?(ba|da|z|k|c|tc|fi)sh", basename(path), FNM_EXTMATCH) == 0;
}

/* Adds the command that env would run, given the rest of a #! line. Returns false if it is not
 * found, or has quotes or variables, which only env itself can expand. */
static bool read_env_command(const struct strv *env, const char *cwd, const char *rest,
                             struct strv *words)
{
    CLEANUP(strv_clear) struct strv given = {0};
    bool splits = starts_with(rest, "-S");

    strv_split(&given, splits ? rest + strlen("-S") : rest, " \t");
    if (given.count == 0 || (given.count > 1 && !splits) || strpbrk(rest, "\"'\\$#"))
        return false;
    char *found = executable_search(env, given.items[0], cwd);

    if (found == NULL)
        return false;
    strv_take(words, found);
    for (int i = 1; i < given.count; i++)
        strv_add(words, given.items[i]);
    return true;
}

void executable_read_interpreter(const struct strv *env, const char *cwd, const char *script,
                                 struct strv *words)
{
    CLEANUP_FREE char *line =
        xstrndup(script, starts_with(script, "#!") ? strcspn(script, "\r\n") : 0);
    char *name = line + strspn(line, "#! \t"), *rest = name + strcspn(name, " \t");

    if (*rest)
        *rest++ = '\0';
    rest += strspn(rest, " \t");
    if (strcmp(basename(name), "env") == 0 && read_env_command(env, cwd, rest, words))
        return;
    if (name[0] == '/' && strcmp(basename(name), "sh") != 0 && executable_is_file(name)) {
        strv_add(words, name);
        if (*rest)
            strv_add(words, rest);
    }
}
