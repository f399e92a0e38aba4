#include "ship/scan/command.h"

#include <fnmatch.h>
#include <paths.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ship/archive/places.h"
#include "ship/scan/linking.h"
#include "ship/scan/plugins.h"
#include "ship/scan/python.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/os/elf_file.h"
#include "util/path.h"

enum {
    SCRIPT_BYTES = 64 << 10
};

static bool is_file(const char *path, int permission)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, permission) == 0;
}

static char *search(const char *list, const char *name, const char *cwd)
{
    CLEANUP(strv_clear) struct strv paths = {0};
    char *found = NULL;

    path_split_search(&paths, list, cwd, name);
    for (int i = 0; i < paths.count && found == NULL; i++)
        found = is_file(paths.items[i], X_OK) ? xstrdup(paths.items[i]) : NULL;
    return found;
}

static char *search_path(const struct strv *env, const char *name, const char *cwd)
{
    return strchr(name, '/')
               ? NULL
               : search(env_get(env, "PATH") ? env_get(env, "PATH") : _PATH_DEFPATH, name, cwd);
}

char *command_locate(const struct job_program *program, const char *name, const char *cwd)
{
    char *found = search(program->path, name, cwd);

    if (found == NULL)
        found = search_path(&program->env, name, cwd);
    return found ? found : search(cwd, path_without_dot(name), cwd);
}

static bool is_program(const char *path)
{
    CLEANUP_FREE char *start = is_file(path, X_OK) ? file_read_start(path, SCRIPT_BYTES) : NULL;

    return start && (starts_with(start, "#!") || starts_with(start, "\177ELF"));
}

/* Such a tool is not shipped when a script names it: every host has its own, and many words of a
 * script match one by chance. */
static bool is_standard_tool(const char *path)
{
    return (starts_with(path, "/bin/") || starts_with(path, "/sbin/") ||
            starts_with(path, "/usr/bin/") || starts_with(path, "/usr/sbin/")) &&
           !python_is_interpreter(path) && !elf_needs_mpi(path);
}

/* Adds the command that env would run, given the rest of a #! line. Returns false if it is not
 * found, or has quotes or variables, which only env itself can expand. */
static bool read_env_command(const struct scan *scan, const char *rest, struct strv *words)
{
    CLEANUP(strv_clear) struct strv given = {0};
    bool splits = starts_with(rest, "-S");

    strv_split(&given, splits ? rest + strlen("-S") : rest, " \t");
    if (given.count == 0 || (given.count > 1 && !splits) || strpbrk(rest, "\"'\\$#"))
        return false;
    char *found = search_path(scan->env, given.items[0], scan->cwd);

    if (found == NULL)
        return false;
    strv_take(words, found);
    for (int i = 1; i < given.count; i++)
        strv_add(words, given.items[i]);
    return true;
}

/* The words that run a script: none if the host's own shell does. */
static void read_interpreter(const struct scan *scan, const char *script, struct strv *words)
{
    CLEANUP_FREE char *line =
        xstrndup(script, starts_with(script, "#!") ? strcspn(script, "\r\n") : 0);
    char *name = line + strspn(line, "#! \t"), *rest = name + strcspn(name, " \t");

    if (*rest)
        *rest++ = '\0';
    rest += strspn(rest, " \t");
    if (strcmp(basename(name), "env") == 0 && read_env_command(scan, rest, words))
        return;
    if (name[0] == '/' && strcmp(basename(name), "sh") != 0 && is_file(name, X_OK)) {
        strv_add(words, name);
        if (*rest)
            strv_add(words, rest);
    }
}

static void add_program(struct scan *scan, const char *path);

/* A name that is relative to the directory must work in the run's own as well. */
static void add_named(struct scan *scan, const char *word, const char *path)
{
    const char *name = path_without_dot(word);

    if (name[0] != '/' && !strstr(name, "..") && !strv_has(&scan->relocation->links, name)) {
        strv_add(&scan->relocation->links, name);
        strv_add(&scan->relocation->links, path);
    }
    add_program(scan, path);
}

static void add_from_path(struct scan *scan, const char *path)
{
    CLEANUP_FREE char *folder = path_folder(path);

    scan_prepend(scan, "PATH", folder);
    add_program(scan, path);
}

static bool is_script_name(const char *word)
{
    return fnmatch("*.@(py|sh|pl|rb|R)", word, FNM_EXTMATCH) == 0;
}

/* Returns the path of the file that the word names, if that is shipped. The caller frees it. */
static char *add_word(struct scan *scan, const char *word, bool is_in_script)
{
    char *path = path_from(scan->cwd, path_without_dot(word)),
         *found = search_path(scan->env, word, scan->cwd);
    bool is_named = is_program(path) || (is_script_name(word) && is_file(path, R_OK));

    if (is_named && !(is_in_script && word[0] == '/'))
        add_named(scan, word, path);
    if (found && !(is_in_script && is_standard_tool(found)))
        add_from_path(scan, found);
    free(found);
    if (is_named)
        return path;
    free(path);
    return NULL;
}

static void add_shell_text(struct scan *scan, const char *text)
{
    CLEANUP(strv_clear) struct strv words = {0};

    strv_split(&words, text, WORD_BREAKS);
    for (int i = 0; i < words.count; i++)
        if (scan_is_new(scan, "word", words.items[i]))
            free(add_word(scan, words.items[i], true));
}

static void add_script(struct scan *scan, const char *path, const char *real, const char *text)
{
    char *folder = path_folder(real), *wrapped = xasprintf("%s.bin", real); /* as Debian has it */
    CLEANUP(strv_clear) struct strv interpreter = {0};

    read_interpreter(scan, text, &interpreter);
    if (interpreter.count)
        add_from_path(scan, interpreter.items[0]);
    if (interpreter.count ? python_is_interpreter(interpreter.items[0])
                          : fnmatch("*.py", path, 0) == 0)
        python_add_modules(scan, folder);
    else
        add_shell_text(scan, text);
    if (is_program(wrapped))
        add_program(scan, wrapped);
    free(wrapped);
    free(folder);
}

static void add_program(struct scan *scan, const char *path)
{
    CLEANUP_FREE char *real = scan_is_new(scan, "program", path) ? scan_add_path(scan, path) : NULL;
    CLEANUP_FREE char *start = real ? file_read_start(real, SCRIPT_BYTES) : NULL;

    if (start && starts_with(start, "\177ELF")) {
        scan_add_linked(scan, path);
        if (python_is_interpreter(path))
            python_add_environment(scan, path);
        linking_complete(scan);
    } else if (start) {
        add_script(scan, path, real, start);
    }
}

static void push_word(struct shipped_command *shipped, const char *word, bool is_moved)
{
    if (is_moved)
        *APPEND(shipped->moved.items, shipped->moved.count) = shipped->argv.count;
    strv_add(&shipped->argv, word);
}

/* Only a word that is plainly a path is changed; others find their files by PATH or by a link. */
static void add_argument(struct scan *scan, const char *word, struct shipped_command *shipped)
{
    CLEANUP_FREE char *path = word[0] ? add_word(scan, word, false) : NULL;
    bool is_moved = path && (strchr(word, '/') || is_script_name(word));

    if (path == NULL && strpbrk(word, WORD_BREAKS))
        add_shell_text(scan, word);
    if (strcmp(word, "-m") == 0 &&
        python_is_interpreter(shipped->argv.items[shipped->argv.count - 1])) {
        python_add_modules(scan, scan->cwd);
        scan_prepend(scan, "PYTHONPATH", scan->cwd);
    }
    push_word(shipped, is_moved ? path : word, is_moved);
}

static void add_preloaded_libraries(struct scan *scan)
{
    CLEANUP(strv_clear) struct strv paths = {0};

    strv_split(&paths, env_get(scan->env, "LD_PRELOAD"), ": ");
    for (int i = 0; i < paths.count; i++) {
        if (paths.items[i][0] == '/' && is_file(paths.items[i], R_OK)) {
            scan_add_linked(scan, paths.items[i]);
            scan_prepend(scan, "LD_PRELOAD", paths.items[i]);
        }
    }
}

int command_add(struct scan *scan, const struct job_program *program,
                struct shipped_command *shipped, struct error *err)
{
    const char *name = program->argv.items[0];
    char *path = command_locate(program, name, scan->cwd),
         *start = path ? file_read_start(path, SCRIPT_BYTES) : NULL;
    struct strv interpreter = {0};

    if (path == NULL)
        return fail(err, "%s: program not found on this machine, so it cannot be shipped", name);
    read_interpreter(scan, start, &interpreter);
    for (int i = 0; i < interpreter.count; i++)
        push_word(shipped, interpreter.items[i], i == 0);
    push_word(shipped, path, true);
    const char *option = plugins_option(scan, path);

    if (option)
        push_word(shipped, option, true);
    free(add_word(scan, name, false));
    add_program(scan, path);
    for (int i = 1; i < program->argv.count; i++)
        add_argument(scan, program->argv.items[i], shipped);
    add_preloaded_libraries(scan);
    linking_complete(scan);
    strv_clear(&interpreter);
    free(start);
    free(path);
    return 0;
}
