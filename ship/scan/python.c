#include "ship/scan/python.h"

#include <dirent.h>
#include <fnmatch.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/file.h"
#include "util/path.h"

bool python_is_interpreter(const char *path)
{
    const char *name = basename(path);

    return starts_with(name, "python") &&
           name[strlen("python") + strspn(name + strlen("python"), "0123456789.t")] == '\0';
}

static bool has(const char *folder, const char *name)
{
    CLEANUP_FREE char *path = path_from(folder, name);

    return access(path, F_OK) == 0;
}

static char *prefix_of(const char *program)
{
    char *folder = path_folder(program), *prefix = path_folder(folder);

    free(folder);
    return prefix;
}

/* Returns whether there was any such folder. */
static bool add_matching(struct scan *scan, const char *prefix, const char *form,
                         const char *version, const struct strv *skipped)
{
    CLEANUP_FREE char *name = xasprintf("%s%s", form, version);
    CLEANUP_FREE char *pattern = path_pattern_below(prefix, name);
    CLEANUP(globfree) glob_t folders = {0};
    bool found = glob(pattern, GLOB_ONLYDIR, NULL, &folders) == 0;

    for (size_t i = 0; i < folders.gl_pathc; i++)
        scan_add_folder(scan, folders.gl_pathv[i], "*", skipped);
    return found;
}

/* A value of a virtual environment's settings, or "". The caller frees it. */
static char *read_setting(const char *venv, const char *key)
{
    CLEANUP(strv_clear) struct strv lines = {0};
    const char *value = "";

    file_read_pieces(&lines, '\n', "%s/pyvenv.cfg", venv);
    for (int i = 0; i < lines.count && !*value; i++)
        if (starts_with(lines.items[i], key))
            value = lines.items[i] + strlen(key) + strspn(lines.items[i] + strlen(key), " =");

    return xstrndup(value, strcspn(value, "\r"));
}

static void add_user_packages(struct scan *scan, const char *version)
{
    CLEANUP_FREE char *base = getenv("HOME") ? path_from(getenv("HOME"), ".local") : NULL;

    if (base && add_matching(scan, base, "lib/", version, NULL))
        scan_set(scan, "PYTHONUSERBASE", base);
}

/* `version` is as in "python3.11". */
static void add_installation(struct scan *scan, const char *prefix, const char *version,
                             bool with_packages)
{
    CLEANUP(strv_clear) struct strv skipped = {0};

    if (has(prefix, "conda-meta")) {
        strv_split(&skipped, "conda-meta envs pkgs", " ");
        scan_add_folder(scan, prefix, "*", &skipped);
    } else {
        strv_split(&skipped, with_packages ? "test" : "test site-packages", " ");
        add_matching(scan, prefix, "lib*/", version, &skipped);
    }
    if (with_packages) {
        add_matching(scan, prefix, "lib/python3/dist-packages", "", NULL);
        add_matching(scan, prefix, "local/lib*/", version, NULL);
        add_user_packages(scan, version);
    }
}

static void add_search_path(struct scan *scan)
{
    CLEANUP(strv_clear) struct strv folders = {0};

    path_split_search(&folders, env_get(scan->env, "PYTHONPATH"), scan->cwd, NULL);
    for (int i = 0; i < folders.count; i++) {
        python_add_modules(scan, folders.items[i]);
        scan_prepend(scan, "PYTHONPATH", folders.items[i]);
    }
}

static void add_virtual(struct scan *scan, const char *venv, const char *version)
{
    CLEANUP_FREE char *home = read_setting(venv, "home"),
                      *sees_base = read_setting(venv, "include-system-site-packages");
    CLEANUP_FREE char *base = home[0] == '/' ? path_folder(home) : xstrdup("/usr");

    scan_add_folder(scan, venv, "*", NULL);
    add_installation(scan, base, version, strcasecmp(sees_base, "true") == 0);
    scan_set(scan, "PYTHONHOME", base); /* the settings name it by its old path */
}

void python_add_environment(struct scan *scan, const char *path)
{
    char *real = scan_is_new(scan, "python", path) ? realpath(path, NULL) : NULL;

    if (real == NULL)
        return;
    CLEANUP_FREE char *own = prefix_of(path), *base = prefix_of(real);
    const char *version = strchr(basename(real), '.') ? basename(real) : "python3.*";

    if (has(own, "pyvenv.cfg"))
        add_virtual(scan, own, version);
    else
        add_installation(scan, base, version, true);
    add_search_path(scan);
    free(real);
}

void python_add_modules(struct scan *scan, const char *folder)
{
    struct dirent **members;
    int count =
        scan_is_new(scan, "modules", folder) ? scandir(folder, &members, NULL, alphasort) : -1;

    for (int i = 0; i < count; i++) {
        const char *name = members[i]->d_name;
        CLEANUP_FREE char *path = path_from(folder, name);

        if (fnmatch("*.py", name, 0) == 0)
            free(scan_add_path(scan, path));
        else if (fnmatch("*.so", name, 0) == 0)
            scan_add_linked(scan, path);
        else if (name[0] != '.' && has(path, "__init__.py"))
            scan_add_folder(scan, path, "*", NULL);
        free(members[i]);
    }
    if (count >= 0)
        free(members);
}
