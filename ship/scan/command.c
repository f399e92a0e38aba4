#include "ship/scan/command.h"

#include <elf.h>
#include <fnmatch.h>
#include <paths.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ship/archive/places.h"
#include "ship/archive/reach.h"
#include "ship/scan/activation.h"
#include "ship/scan/data.h"
#include "ship/scan/linking.h"
#include "ship/scan/plugins.h"
#include "ship/scan/python.h"
#include "ship/scan/shell.h"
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
    return found ? found : search(".", path_without_dot(name), cwd);
}

static bool is_program(const char *path)
{
    CLEANUP_FREE char *start = is_file(path, X_OK) ? file_read_start(path, SCRIPT_BYTES) : NULL;

    return start && (starts_with(start, "#!") || starts_with(start, "\177ELF"));
}

static bool is_standard_folder(const char *folder)
{
    return fnmatch("?(/usr)/?(s)bin", folder, FNM_EXTMATCH) == 0;
}

/* Such a tool is not shipped when a script names it: every host has its own, and many words of a
 * script match one by chance. */
static bool is_standard_tool(const char *path)
{
    CLEANUP_FREE char *folder = path_folder(path);

    return is_standard_folder(folder) && !python_is_interpreter(path) && !elf_needs_mpi(path);
}

static bool is_shell(const char *path)
{
    return fnmatch("?(ba|da|z|k|c|tc|fi)sh", basename(path), FNM_EXTMATCH) == 0;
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
    char *found = search_path(&scan->env, given.items[0], scan->cwd);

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

/* How sure it is that a word names a program which will run. */
enum certainty {
    IN_COMMAND,
    IN_SCRIPT,
    IN_SETUP_SCRIPT /* which may lead the loader to libraries in ways that cannot be read */
};

static void add_program(struct scan *scan, const char *path, enum certainty certainty);

static void add_named(struct scan *scan, const char *word, const char *path,
                      enum certainty certainty)
{
    const char *name = path_without_dot(word);
    CLEANUP_FREE char *plain = strstr(name, "..") ? path_plain(scan->cwd, name) : NULL;

    if (certainty != IN_COMMAND || (name[0] != '/' && !plain))
        scan_add_link(scan, plain ? plain : name, path);
    add_program(scan, path, certainty);
}

static void add_from_path(struct scan *scan, const char *found, enum certainty certainty)
{
    CLEANUP_FREE char *path = python_behind_shim(scan, found), *folder = path_folder(path);

    strv_add_once(&scan->found->history.path, folder);
    add_program(scan, path, certainty);
}

static bool is_script_name(const char *word)
{
    return fnmatch("*.@(py|sh|pl|rb|R)", word, FNM_EXTMATCH) == 0;
}

/* A script that names such a file means each host's own. */
static bool is_hosts_own(const char *path)
{
    CLEANUP_FREE char *environment = python_environment_of(path);

    return !environment &&
           (is_standard_tool(path) || !reach_allows_named(path, false) || basename(path)[0] == '.');
}

static bool may_take_program(const struct scan *scan, const char *path)
{
    CLEANUP_FREE char *start = file_read_start(path, SELFMAG), *real = realpath(path, NULL);
    CLEANUP_FREE char *environment = real ? python_environment_of(real) : NULL;

    return strcmp(start, ELFMAG) == 0 || environment || scan_may_take(scan, path);
}

/* Returns the path of the file that the word names, if that is shipped. The caller frees it. */
static char *add_word(struct scan *scan, const char *word, bool is_sourced,
                      enum certainty certainty)
{
    char *path = path_from(scan->cwd, path_without_dot(word));
    CLEANUP_FREE char *found = search_path(&scan->env, word, scan->cwd);
    bool is_named =
        (is_program(path) || ((is_sourced || is_script_name(word)) && is_file(path, R_OK))) &&
        !(certainty != IN_COMMAND && word[0] == '/' && is_hosts_own(path)) &&
        !(is_sourced && scan_is_ignored(scan, path, false) && !strstr(path, "/bin/activate")) &&
        may_take_program(scan, path);

    if (is_named)
        add_named(scan, word, path, certainty);
    if (found && !(certainty != IN_COMMAND && is_standard_tool(found)) &&
        may_take_program(scan, found))
        add_from_path(scan, found, certainty == IN_COMMAND ? IN_COMMAND : IN_SETUP_SCRIPT);
    if (is_named)
        return path;
    free(path);
    return NULL;
}

static void add_environment(struct scan *scan, const char *prefix)
{
    CLEANUP_FREE char *python = path_from(prefix, "bin/python");

    if (!scan_is_new(scan, "environment", prefix))
        return;
    python_add_environment(scan, prefix);
    if (is_file(python, X_OK) && !table_get(&scan->answers, python))
        add_program(scan, python, IN_SETUP_SCRIPT);
}

static void activate(struct scan *scan, const char *prefix)
{
    CLEANUP_FREE char *bin = path_from(prefix, "bin");

    add_environment(scan, prefix);
    scan_search_first(scan, bin);
}

/* Takes note of what the word at `at` means for those that follow. */
static void follow_word(struct scan *scan, const struct strv *words, int at, const char *path)
{
    const char *word = words->items[at];
    CLEANUP_FREE char *program =
        path && strchr(word, '/') ? xstrdup(path) : search_path(&scan->env, word, scan->cwd);
    CLEANUP_FREE char *chosen = activation_find(scan, words, at, program);
    CLEANUP_FREE char *own =
        path && starts_with(basename(path), "activate") ? python_environment_of(path) : NULL;

    if (chosen || own)
        activate(scan, chosen ? chosen : own);
    if (strcmp(word, "-m") == 0 && scan->answers.count && at + 1 < words->count) {
        CLEANUP_FREE char *real = realpath(scan->cwd, NULL);

        python_add_modules(scan, scan->cwd, words->items[at + 1]);
        if (real && !scan_is_mirrored(scan, real))
            scan_prepend(scan, "PYTHONPATH", scan->cwd);
    }
}

/* It is not known which of a script's cd commands still hold, so the current directory is first. */
static char *add_shell_word(struct scan *scan, const char *word, bool is_sourced,
                            enum certainty certainty)
{
    CLEANUP_FREE char *here = path_from(scan->cwd, word),
                      *there = path_from(env_get(&scan->env, "PWD"), word);
    bool is_there = access(here, F_OK) < 0 && is_file(there, R_OK) &&
                    (is_sourced || strchr(word, '/') || is_script_name(word));

    return add_word(scan, is_there ? there : word, is_sourced, certainty);
}

static void add_shell_words(struct scan *scan, struct shell_state state, const struct strv *written,
                            enum certainty certainty)
{
    CLEANUP(strv_clear) struct strv words = {0};

    shell_expand(state, written, &words);
    for (int i = 0; i < words.count; i++) {
        CLEANUP(strv_clear) struct strv inner = {0}; /* of a quoted command, or of $(...) */
        const char *before = i ? words.items[i - 1] : "";

        if (strpbrk(written->items[i], COMMAND_BREAKS "`")) {
            strv_split(&inner, written->items[i], COMMAND_BREAKS "`");
            add_shell_words(scan, state, &inner, certainty);
        }
        const char *word = shell_assign(state, words.items[i]);
        bool is_entered = strcmp(before, "cd") == 0,
             is_itself = state.script && strcmp(word, state.script) == 0;
        bool is_sourced = strcmp(before, ".") == 0 || strcmp(before, "source") == 0;
        CLEANUP_FREE char *path =
            word[0] && !is_itself ? add_shell_word(scan, word, is_sourced, certainty) : NULL;

        follow_word(scan, &words, i, path);
        if (is_entered)
            shell_enter(state, word);
        if (is_entered || word != words.items[i])
            shell_expand(state, written, &words);
    }
}

/* `script` is the text's file, or NULL. */
static void add_shell_text(struct scan *scan, const char *text, const char *script)
{
    CLEANUP(strv_clear) struct strv lines = {0};
    bool sets_up = strstr(text, "LD_") || strstr(text, "source ") || strstr(text, ". ") ||
                   strstr(text, "module ") || strstr(text, "cd ");

    strv_split(&lines, text, "\n");
    for (int i = 0; i < lines.count; i++) {
        CLEANUP(strv_clear) struct strv written = {0};

        shell_split(lines.items[i], &written);
        add_shell_words(scan, (struct shell_state){&scan->env, script}, &written,
                        sets_up ? IN_SETUP_SCRIPT : IN_SCRIPT);
    }
}

static void add_script(struct scan *scan, const char *real, const char *text, bool is_installed)
{
    CLEANUP_FREE char *folder = path_folder(real),
                      *wrapped = xasprintf("%s.bin", real); /* as Debian has it */
    CLEANUP(strv_clear) struct strv interpreter = {0};

    read_interpreter(scan, text, &interpreter);
    if (interpreter.count && may_take_program(scan, interpreter.items[0]))
        add_from_path(scan, interpreter.items[0], IN_SETUP_SCRIPT);
    bool is_python = interpreter.count ? python_is_interpreter(interpreter.items[0])
                                       : fnmatch("*.py", real, 0) == 0;

    if (!scan_is_mirrored(scan, real))
        scan_mark_text(scan, real);
    strv_add_once(&scan->found->history.given, real);
    if (is_python && fnmatch("@(/usr?(/local)|*/.local)/bin", folder, FNM_EXTMATCH) != 0)
        python_add_modules(scan, folder, text);
    else if (!is_python && !is_installed)
        add_shell_text(scan, text, real);
    if (is_program(wrapped))
        add_program(scan, wrapped, IN_SETUP_SCRIPT);
}

/* Its packages' scripts are shipped unread, since any of them may be started as a child. */
static void add_python(struct scan *scan, const char *path)
{
    CLEANUP(strv_clear) struct strv scripts = {0};

    python_add_interpreter(scan, path, &scripts);
    for (int i = 0; i < scripts.count; i++) {
        CLEANUP_FREE char *folder = path_folder(scripts.items[i]);
        CLEANUP_FREE char *real =
            scan_may_take(scan, scripts.items[i]) ? scan_add_path(scan, scripts.items[i]) : NULL;

        if (real) {
            scan_mark_text(scan, real);
            strv_add_once(&scan->found->history.path, folder);
        }
    }
}

static void add_program(struct scan *scan, const char *path, enum certainty certainty)
{
    CLEANUP_FREE char *real = scan_is_new(scan, "program", path) ? scan_add_path(scan, path) : NULL;
    CLEANUP_FREE char *start = real ? file_read_start(real, SCRIPT_BYTES) : NULL;
    CLEANUP(strv_clear) struct strv libraries = {0};

    if (real == NULL)
        return;
    CLEANUP_FREE char *environment = python_environment_of(real);
    bool is_compiled = starts_with(start, ELFMAG);

    if (is_compiled)
        linking_add_program(scan, path, certainty != IN_SETUP_SCRIPT, &libraries);
    if (is_compiled && python_is_interpreter(path))
        add_python(scan, path);
    else if (environment)
        add_environment(scan, environment);
    if (!is_compiled)
        add_script(scan, real, start, environment != NULL);
    if (!python_is_interpreter(path) && !(is_compiled && is_shell(path)))
        data_add_for(scan, real, &libraries, environment != NULL);
    linking_complete(scan);
}

static void push_word(struct shipped_command *shipped, const char *word, bool is_moved)
{
    if (is_moved)
        *APPEND(shipped->moved.items, shipped->moved.count) = shipped->argv.count;
    strv_add(&shipped->argv, word);
}

/* Only a word that is plainly a path is changed; others find their files by PATH or by a link. */
static void add_argument(struct scan *scan, const struct strv *argv, int at,
                         struct shipped_command *shipped)
{
    const char *word = argv->items[at];
    CLEANUP_FREE char *path = word[0] ? add_word(scan, word, false, IN_COMMAND) : NULL;
    bool is_moved = path && (strchr(word, '/') || is_script_name(word));

    if (path == NULL && strpbrk(word, WORD_BREAKS))
        add_shell_text(scan, word, NULL);
    follow_word(scan, argv, at, path);
    push_word(shipped, is_moved ? path : word, is_moved);
}

static void add_preloaded_libraries(struct scan *scan)
{
    CLEANUP(strv_clear) struct strv paths = {0};

    strv_split(&paths, env_get(&scan->env, "LD_PRELOAD"), ": ");
    for (int i = 0; i < paths.count; i++) {
        if (paths.items[i][0] == '/' && is_file(paths.items[i], R_OK) &&
            may_take_program(scan, paths.items[i])) {
            scan_add_linked(scan, paths.items[i]);
            scan_prepend(scan, "LD_PRELOAD", paths.items[i]);
        }
    }
}

/* A program or an environment brings what it needs, as one that the command names does. */
static void add_also(struct scan *scan, const char *path)
{
    CLEANUP_FREE char *member = path_from(path, "bin/python"),
                      *environment = python_environment_of(member), *plain = path_plain("/", path);

    if (is_program(path))
        add_from_path(scan, path, IN_SETUP_SCRIPT);
    if (environment && strcmp(environment, plain) == 0)
        add_environment(scan, environment);
    else
        data_add_also(scan, path);
}

/* In the order of the user's PATH, so that each name finds the program that it does here. */
static void order_search_path(struct scan *scan, const struct strv *env)
{
    struct strv *used = &scan->found->history.path;
    CLEANUP(strv_clear) struct strv all = {0};

    path_split_search(&all, env_get(env, "PATH"), scan->cwd, NULL);
    for (int i = 0; i < used->count; i++)
        if (!strv_has(&all, used->items[i]) && !is_standard_folder(used->items[i]))
            scan_prepend(scan, "PATH", used->items[i]);
    strv_add_all(&all, used);
    for (int i = 0; i < all.count; i++)
        if (strv_has(used, all.items[i]) ||
            place_within_any(&scan->found->relocation.places, all.items[i]))
            scan_prepend(scan, "PATH", all.items[i]);
}

static void push_program(struct scan *scan, const char *path, struct shipped_command *shipped)
{
    CLEANUP_FREE char *start = file_read_start(path, SCRIPT_BYTES);
    CLEANUP(strv_clear) struct strv interpreter = {0};
    const char *option = plugins_option(scan, path);

    read_interpreter(scan, start, &interpreter);
    for (int i = 0; i < interpreter.count; i++) {
        CLEANUP_FREE char *chosen = i ? NULL : python_behind_shim(scan, interpreter.items[0]);

        push_word(shipped, i ? interpreter.items[i] : chosen, i == 0);
    }
    push_word(shipped, path, true);
    if (option)
        push_word(shipped, option, true);
}

/* A spawn must not run a version manager, so it is led to what that chose for the first job. */
static void begin_program(struct scan *scan, const struct job_program *program)
{
    const struct ship_history *earlier = scan->request->earlier;

    strv_clear(&scan->env);
    strv_add_all(&scan->env, &program->env);
    scan->cwd = program->cwd;
    env_set(&scan->env, "PWD", program->cwd);
    for (int i = earlier ? earlier->path.count - 1 : -1; i >= 0; i--)
        if (!is_standard_folder(earlier->path.items[i]))
            scan_search_first(scan, earlier->path.items[i]);
}

void command_add(struct scan *scan, const struct job_program *program,
                 struct shipped_command *shipped)
{
    const char *name = program->argv.items[0];

    begin_program(scan, program);
    CLEANUP_FREE char *found = command_locate(
        &(struct job_program){.env = scan->env, .path = program->path}, name, scan->cwd);

    if (found == NULL)
        scan_fail(scan, "%s: program not found on this machine, so it cannot be shipped", name);
    else if (!may_take_program(scan, found))
        scan_fail(scan,
                  "%s is not among the files of the run, so a spawn cannot have it shipped; "
                  "name it with --ship-also",
                  name);
    if (found == NULL || scan->err.text[0])
        return;
    CLEANUP_FREE char *path = python_behind_shim(scan, found);

    push_program(scan, path, shipped);
    free(add_word(scan, name, false, IN_COMMAND));
    add_program(scan, path, IN_COMMAND);
    follow_word(scan, &program->argv, 0, path);
    for (int i = 1; i < program->argv.count; i++)
        add_argument(scan, &program->argv, i, shipped);
    add_preloaded_libraries(scan);
    for (int i = 0; i < scan->request->also.count; i++)
        add_also(scan, scan->request->also.items[i]);
    linking_complete(scan);
    order_search_path(scan, &program->env);
}
