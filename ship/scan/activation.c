#include "ship/scan/activation.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ship/scan/python.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/path.h"

#define UV_OPTIONS_WITH_VALUES                                                                     \
    "@(-[pPfiwC]|--@(?(no-)extra|?(no-|only-)group|project|directory|package|python|with*|env-"    \
    "file"                                                                                         \
    "|?(default-|extra-)index?(-url)|find-links|config-file|cache-dir|link-mode))"

static bool matches(const char *pattern, const struct strv *words, int at)
{
    return at < words->count && fnmatch(pattern, words->items[at], FNM_EXTMATCH) == 0;
}

static void add_below(struct strv *folders, const char *base, const char *names)
{
    if (base)
        path_split_search(folders, names, base, NULL);
}

/* Where conda and mamba keep the environments that have names. */
static void list_named(const struct scan *scan, const char *name, struct strv *prefixes)
{
    CLEANUP(strv_clear) struct strv folders = {0}, known = {0};
    const struct strv *shipped = &scan->found->unmirrored;

    add_below(&folders, scan->cwd, env_get(&scan->env, "CONDA_ENVS_PATH"));
    add_below(&folders, env_get(&scan->env, "MAMBA_ROOT_PREFIX"), "envs");
    for (int i = 0; i < shipped->count; i++)
        add_below(&folders, shipped->items[i], "envs");
    add_below(&folders, getenv("HOME"), ".conda/envs:micromamba/envs:.local/share/mamba/envs");
    for (int i = 0; i < folders.count; i++)
        strv_take(prefixes, path_from(folders.items[i], name));
    if (getenv("HOME"))
        file_read_pieces(&known, '\n', "%s/.conda/environments.txt", getenv("HOME"));
    for (int i = 0; i < known.count; i++)
        if (strcmp(basename(known.items[i]), name) == 0)
            strv_add(prefixes, known.items[i]);
}

static char *find_conda_environment(struct scan *scan, const char *name)
{
    CLEANUP(strv_clear) struct strv prefixes = {0};

    if (strchr(name, '/'))
        strv_take(&prefixes, path_plain(scan->cwd, name));
    else
        list_named(scan, name, &prefixes);
    for (int i = 0; i < prefixes.count; i++) {
        CLEANUP_FREE char *mark = path_from(prefixes.items[i], "conda-meta/history"),
                          *folder = path_folder(prefixes.items[i]);

        if (access(mark, F_OK) < 0)
            continue;
        if (!strchr(name, '/'))
            scan_prepend(scan, "CONDA_ENVS_PATH", folder);
        return xstrdup(prefixes.items[i]);
    }
    return NULL;
}

/* uv brings the environment up to date here, as it would for a run here, and leaves it alone on the
 * hosts. */
static char *ask_uv(struct scan *scan, const struct strv *words, int at, const char *program)
{
    CLEANUP(strv_clear) struct strv runner = {0};
    struct error err;

    strv_add_vector(&runner, (char *[]){(char *)program, "run", NULL});
    for (at += 2; matches("-!(m|-module|s|-script|-)", words, at); at++) {
        strv_add(&runner, words->items[at]);
        if (matches(UV_OPTIONS_WITH_VALUES, words, at) && at + 1 < words->count)
            strv_add(&runner, words->items[++at]);
    }
    CLEANUP_FREE char *python = python_chosen_by(scan, &runner, &err);
    char *prefix = python ? python_environment_of(python) : NULL;

    if (python == NULL && !scan->request->earlier)
        scan_fail(scan, "uv run fails on this machine, so it cannot be shipped: %s", err.text);
    if (prefix) {
        scan_set(scan, "UV_PROJECT_ENVIRONMENT", prefix);
        scan_set(scan, "VIRTUAL_ENV", prefix); /* for a project that lies above the directory */
        scan_set(scan, "UV_NO_SYNC", "1");
    }
    return prefix;
}

/* Many scripts get the function `conda` from ~/.bashrc, which stays at home. */
static void define_conda(struct scan *scan, const char *program)
{
    CLEANUP_FREE char *base = python_environment_of(program);
    CLEANUP_FREE char *setup = base ? path_from(base, "etc/profile.d/conda.sh") : NULL;

    if (setup && access(setup, R_OK) == 0)
        scan_set(scan, "BASH_ENV", setup);
}

char *activation_find(struct scan *scan, const struct strv *words, int at, const char *program)
{
    bool is_conda = matches("?(*/)@(conda|mamba|micromamba)", words, at);

    if (program && matches("?(*/)uv", words, at) && matches("run", words, at + 1))
        return ask_uv(scan, words, at, program);
    if (program && matches("conda", words, at) && matches("activate", words, at + 1))
        define_conda(scan, program);
    if (matches("?(*/)activate", words, at) && at + 1 < words->count)
        return find_conda_environment(scan, words->items[at + 1]);
    for (int i = at + 2; is_conda && matches("run", words, at + 1) && matches("-*", words, i); i++)
        if (matches("@(-n|-p|--name|--prefix)", words, i) && i + 1 < words->count)
            return find_conda_environment(scan, words->items[i + 1]);
    return NULL;
}
