#include "ship/scan/command.h"

#include <elf.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ship/archive/places.h"
#include "ship/archive/reach.h"
#include "ship/scan/activation.h"
#include "ship/scan/data.h"
#include "ship/scan/executable.h"
#include "ship/scan/linking.h"
#include "ship/scan/plugins.h"
#include "ship/scan/python.h"
#include "ship/scan/shell.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/path.h"

static bool is_readable_file(const char *path)
{
    struct stat status;

    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, R_OK) == 0;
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

    return !environment && (executable_is_standard_tool(path) || !reach_allows_named(path, false) ||
                            basename(path)[0] == '.');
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
    CLEANUP_FREE char *found = executable_search(&scan->env, word, scan->cwd);
    bool is_named =
        (executable_is_program(path) ||
         ((is_sourced || is_script_name(word)) && is_readable_file(path))) &&
        !(certainty != IN_COMMAND && word[0] == '/' && is_hosts_own(path)) &&
        !(is_sourced && scan_is_ignored(scan, path, false) && !strstr(path, "/bin/activate")) &&
        may_take_program(scan, path);

    if (is_named)
        add_named(scan, word, path, certainty);
    if (found && !(certainty != IN_COMMAND && executable_is_standard_tool(found)) &&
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
    if (executable_is_file(python) && !table_get(&scan->answers, python))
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
        path && strchr(word, '/') ? xstrdup(path) : executable_search(&scan->env, word, scan->cwd);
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
    bool is_there = access(here, F_OK) < 0 && is_readable_file(there) &&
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

        if (state.script && !path && !is_itself && !executable_is_program(word))
            data_add_beside(scan, state.script, word);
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

    executable_read_interpreter(&scan->env, scan->cwd, text, &interpreter);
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
    if (executable_is_program(wrapped))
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
    if (!python_is_interpreter(path) && !(is_compiled && executable_is_shell(path)))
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
        if (paths.items[i][0] == '/' && is_readable_file(paths.items[i]) &&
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

    if (executable_is_program(path))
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
        if (!strv_has(&all, used->items[i]) && !executable_is_standard_folder(used->items[i]))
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

    executable_read_interpreter(&scan->env, scan->cwd, start, &interpreter);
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
        if (!executable_is_standard_folder(earlier->path.items[i]))
            scan_search_first(scan, earlier->path.items[i]);
}

void command_add(struct scan *scan, const struct job_program *program,
                 struct shipped_command *shipped)
{
    const char *name = program->argv.items[0];

    begin_program(scan, program);
    CLEANUP_FREE char *found = executable_locate(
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
