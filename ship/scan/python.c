#include "ship/scan/python.h"

#include <dirent.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ship/archive/places.h"
#include "ship/archive/reach.h"
#include "ship/scan/ask.h"
#include "util/alloc.h"
#include "util/embed.h"
#include "util/file.h"
#include "util/path.h"

#define NEVER_NEEDED "envs|pkgs|conda-bld|conda-meta/*.json|lib*/python+([0-9.t])/test"

enum {
    MOST_PLAIN_LEVELS = 3 /* of folders without __init__.py */
};

EMBED(describe, "shims/describe.py");

bool python_is_interpreter(const char *path)
{
    return fnmatch("@(python|pypy)*([0-9.t])", basename(path), FNM_EXTMATCH) == 0;
}

static bool has(const char *folder, const char *name)
{
    CLEANUP_FREE char *path = path_from(folder, name);

    return access(path, F_OK) == 0;
}

static bool is_environment(const char *folder)
{
    return has(folder, "pyvenv.cfg") || has(folder, "conda-meta/history");
}

/* The answer has entries KEY=PATH, which shims/describe.py lists. */
static int ask_python(const struct scan *scan, const struct strv *command, struct strv *answer,
                      struct error *err)
{
    CLEANUP_FREE char *folder = path_folder(command->items[0]), *real = realpath(folder, NULL);
    const char *directory = scan->request->directory,
               *inner = real ? place_within(directory, real) : NULL;
    /* A version manager must start processes, and lies under a hidden name in the home directory.
     */
    bool is_hosts =
        command->count == 1 && inner && !(reach_is_too_wide(directory) && starts_with(inner, "/."));
    CLEANUP(question_clear)
    struct question question = {
        .cwd = scan->cwd, .is_confined = is_hosts, .is_for_spawn = scan->request->earlier};

    strv_add_all(&question.argv, command);
    strv_add_vector(&question.argv, (char *[]){"-S", "-B", "-c", (char *)describe_start, NULL});
    strv_add_all(&question.env, &scan->env);
    env_overlay(&question.env, &(struct strv){(char *[]){"PYTHONPATH", "LD_PRELOAD"}, 2});
    if (getenv("HOME"))
        env_set(&question.env, "HOME", getenv("HOME"));
    if (ask(&question, '\0', answer, err) < 0)
        return -1;
    return env_get(answer, "executable") ? 0 : fail(err, "it did not answer");
}

/* It is empty if the interpreter does not run. */
static const struct strv *answer_of(struct scan *scan, const char *path, struct error *err)
{
    struct strv *answer = table_get(&scan->answers, path);

    error_set(err, "it failed");
    if (answer)
        return answer;
    table_put(&scan->answers, path, answer = xcalloc(1, sizeof *answer));
    if (ask_python(scan, &(struct strv){(char **)&path, 1}, answer, err) < 0)
        strv_clear(answer);
    return answer;
}

char *python_chosen_by(struct scan *scan, const struct strv *runner, struct error *err)
{
    CLEANUP(strv_clear) struct strv command = {0}, answer = {0};

    strv_add_all(&command, runner);
    strv_add(&command, "python");
    return ask_python(scan, &command, &answer, err) < 0 ? NULL
                                                        : xstrdup(env_get(&answer, "executable"));
}

char *python_behind_shim(struct scan *scan, const char *path)
{
    CLEANUP_FREE char *folder = path_folder(path), *start = file_read_start(path, 2);
    CLEANUP_FREE char *python =
        python_is_interpreter(path) ? xstrdup(path) : path_from(folder, "python3");
    bool is_shim = strcmp(basename(folder), "shims") == 0 ||
                   (python_is_interpreter(path) && starts_with(start, "#!"));
    struct error ignored;
    const char *chosen = is_shim ? env_get(answer_of(scan, python, &ignored), "executable") : NULL;
    CLEANUP_FREE char *bin = chosen ? path_folder(chosen) : NULL;

    if (bin && has(bin, basename(path)) && strcmp(bin, folder) != 0) {
        scan_search_first(scan, bin);
        return path_from(bin, basename(path));
    }
    return xstrdup(chosen && python_is_interpreter(path) ? chosen : path);
}

char *python_environment_of(const char *path)
{
    char *prefix = path_plain("/", path);

    for (char *slash; (slash = strrchr(prefix, '/')) && slash > prefix;) {
        bool is_part = fnmatch("/@(?(s|conda)bin?(.*)|etc|lib*|opt)", slash, FNM_EXTMATCH) == 0;

        *slash = '\0';
        if (is_part && is_environment(prefix))
            return prefix;
    }
    free(prefix);
    return NULL;
}

/* An environment that was made in the user's or the home directory itself is only a part of it. */
static void add_prefix(struct scan *scan, const char *prefix, const char *skipped)
{
    static const char *const parts[] = {"bin",   "etc",        "include", "lib",
                                        "lib64", "pyvenv.cfg", "share"};
    CLEANUP_FREE char *real = realpath(prefix, NULL);
    struct folder_choice choice = {FOLDER_ENVIRONMENT, .skipped = skipped};
    bool is_whole =
        real && !place_within(real, scan->request->directory) && !reach_is_too_wide(real);

    if (is_whole)
        scan_add_folder(scan, prefix, choice);
    for (int i = 0; real && !is_whole && i < COUNT_OF(parts); i++) {
        CLEANUP_FREE char *part = path_from(real, parts[i]);

        scan_add_folder(scan, part, choice);
        scan_mark_text(scan, part);
    }
}

void python_add_environment(struct scan *scan, const char *prefix)
{
    add_prefix(scan, prefix, "@(" NEVER_NEEDED ")");
}

/* A spawn's Python may have been made to say anything, so only a true installation counts. */
static bool is_own_installation(const struct scan *scan, const char *prefix, const char *program)
{
    return fnmatch("@(/|/usr|/usr/local|*/.local)", prefix, FNM_EXTMATCH) != 0 &&
           (!scan->request->earlier || is_environment(prefix) || place_within(prefix, program)) &&
           (is_environment(prefix) || !reach_is_too_wide(prefix));
}

/* In an environment it is there already, and in a spawn it may be any folder. */
static void add_installed(struct scan *scan, const char *path)
{
    CLEANUP_FREE char *real = realpath(path, NULL);

    if (real && place_within_any(&scan->found->unmirrored, real))
        free(scan_add_path(scan, path));
    else if (real && (scan_may_take(scan, real) || fnmatch("*/lib*/python[23]*", real, 0) == 0))
        scan_add_folder(scan, path,
                        (struct folder_choice){FOLDER_INSTALLED,
                                               .skipped = "@(test|site-packages|dist-packages)"});
}

static bool was_searched(const struct scan *scan, const char *folder)
{
    CLEANUP_FREE char *real = scan->request->earlier ? realpath(folder, NULL) : NULL;

    return real && strv_has(&scan->request->earlier->modules, real);
}

/* A folder that holds the user's directory can be no place, since a part of it is mirrored. */
static void add_editable(struct scan *scan, const char *path, bool is_package)
{
    CLEANUP_FREE char *real =
        scan_may_take(scan, path) || was_searched(scan, path) ? realpath(path, NULL) : NULL;

    if (real == NULL)
        return;
    bool is_around = place_within(real, scan->request->directory) || reach_is_too_wide(real);

    if (is_package && !is_around && scan_may_take(scan, real))
        scan_add_folder(scan, path, (struct folder_choice){.kind = FOLDER_OWN});
    else
        python_add_modules(scan, path, NULL);
    if (strstr(basename(real), ".so"))
        scan_add_linked(scan, path);
    if (scan_is_mirrored(scan, real))
        return;
    CLEANUP_FREE char *above = path_folder(real);

    if (is_around)
        scan_prepend(scan, "PYTHONPATH", is_package ? above : real);
    else if (scan_may_take(scan, real))
        scan_add_place(scan, path);
    if (!is_around && !is_package) /* only a part of it goes, which must not hide a host's own */
        scan_add_link(scan, real, real);
}

static void add_answer(struct scan *scan, const char *entry, struct strv *scripts)
{
    const char *path = strchrnul(entry, '/');

    if (starts_with(entry, "installed=/"))
        add_installed(scan, path);
    else if (starts_with(entry, "modules=/") || starts_with(entry, "package=/"))
        add_editable(scan, path, starts_with(entry, "package"));
    else if (starts_with(entry, "script=/"))
        strv_add(scripts, path);
    else if (starts_with(entry, "userbase=/"))
        scan_set(scan, "PYTHONUSERBASE", path);
    else if (starts_with(entry, "home=/") && has(path, "."))
        free(scan_add_path(scan, path));
}

static void add_search_path(struct scan *scan)
{
    CLEANUP(strv_clear) struct strv folders = {0};
    const struct ship_history *earlier = scan->request->earlier;

    path_split_search(&folders, env_get(&scan->env, "PYTHONPATH"), scan->cwd, NULL);
    for (int i = 0; i < folders.count; i++) {
        if (fnmatch("*/@(site|dist)-packages?(/)", folders.items[i], FNM_EXTMATCH) == 0)
            add_installed(scan, folders.items[i]);
        else
            python_add_modules(scan, folders.items[i], NULL);
        scan_prepend(scan, "PYTHONPATH", folders.items[i]);
    }
    /* A pool's workers are told the path of the parent's script only when they have started. */
    for (int i = 0; earlier && i < earlier->modules.count; i++)
        python_add_modules(scan, earlier->modules.items[i], NULL);
}

/* A conda environment needs nothing else, even if its Python is too old to answer. */
static void add_unanswered(struct scan *scan, const char *path, const struct error *err)
{
    CLEANUP_FREE char *prefix = python_environment_of(path);

    if (prefix && has(prefix, "conda-meta"))
        python_add_environment(scan, prefix);
    else
        scan_fail(scan, "%s does not tell where its modules are, so it cannot be shipped: %s", path,
                  err->text);
}

void python_add_interpreter(struct scan *scan, const char *path, struct strv *scripts)
{
    struct error err;
    const struct strv *answer = answer_of(scan, path, &err);
    const char *prefix = env_get(answer, "prefix"), *base = env_get(answer, "base");
    CLEANUP_FREE char *program = realpath(path, NULL), *real = base ? realpath(base, NULL) : NULL;

    if (!prefix || !real || !program) {
        add_unanswered(scan, path, &err);
        return;
    }
    bool is_virtual = strcmp(prefix, base) != 0 && is_environment(prefix);

    if (is_virtual)
        python_add_environment(scan, prefix);
    if (is_own_installation(scan, real, program))
        add_prefix(scan, base,
                   env_get(answer, "sees-base") ? "@(" NEVER_NEEDED ")"
                                                : "@(" NEVER_NEEDED "|lib*/python*/site-packages)");
    for (int i = 0; i < answer->count; i++)
        add_answer(scan, answer->items[i], scripts);
    CLEANUP_FREE char *site =
        env_get(answer, "site") ? realpath(env_get(answer, "site"), NULL) : NULL;

    if (site)
        strv_add_once(&scan->found->relocation.sites, site);
    add_search_path(scan);
}

static bool is_named_in(const char *text, const char *name)
{
    CLEANUP(strv_clear) struct strv words = {0};

    strv_split(&words, text, " \t\r\n.,;\"'");
    return strv_has(&words, name);
}

static void add_members(struct scan *scan, const char *folder, const char *imports, int levels);

/* Any folder is a package to Python. Of one that does not say so, only the modules are taken. */
static void add_subfolder(struct scan *scan, const char *path, const char *imports, int levels)
{
    const char *name = basename(path);

    if (has(path, "__init__.py") || fnmatch("*.@(egg|dist)-info", name, FNM_EXTMATCH) == 0)
        scan_add_folder(scan, path, (struct folder_choice){.kind = FOLDER_OWN});
    else if (levels > 0 && !strpbrk(name, ".- ") && !is_environment(path) &&
             (imports == NULL || is_named_in(imports, name)))
        add_members(scan, path, NULL, levels - 1);
}

static void add_members(struct scan *scan, const char *folder, const char *imports, int levels)
{
    struct dirent **members;
    int count = scandir(folder, &members, NULL, alphasort);

    for (int i = 0; i < count; i++) {
        const char *name = members[i]->d_name;
        bool is_module = fnmatch("*.@(py|so)", name, FNM_EXTMATCH) == 0;
        CLEANUP_FREE char *path = name[0] != '.' && (is_module || members[i]->d_type != DT_REG)
                                      ? path_from(folder, name)
                                      : NULL;

        if (path && !scan_is_ignored(scan, path, !is_module)) {
            if (!is_module)
                add_subfolder(scan, path, imports, members[i]->d_type == DT_LNK ? 0 : levels);
            else if (strstr(name, ".so"))
                scan_add_linked(scan, path);
            else
                free(scan_add_path(scan, path));
        }
        free(members[i]);
    }
    if (count >= 0)
        free(members);
}

/* In the home directory, the other folders are other projects. */
void python_add_modules(struct scan *scan, const char *folder, const char *imports)
{
    CLEANUP_FREE char *real = scan_add_path(scan, folder);
    bool is_wide = real && reach_is_too_wide(*real ? real : "/");

    if (real == NULL || !*real || place_within_any(&scan->found->unmirrored, real) ||
        !(scan_may_take(scan, real) || was_searched(scan, real)) ||
        (!scan_is_new(scan, "modules", real) && !(is_wide && imports)))
        return;
    strv_add_once(&scan->found->history.modules, real);
    add_members(scan, real, !is_wide ? NULL : imports ? imports : "", MOST_PLAIN_LEVELS);
}
