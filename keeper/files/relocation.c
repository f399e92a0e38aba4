#include "keeper/files/relocation.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "keeper/files/rewrite.h"
#include "keeper/files/search_paths.h"
#include "keeper/run/environment.h"
#include "ship/archive/places.h"
#include "util/alloc.h"
#include "util/os/elf_file.h"
#include "util/os/libraries.h"
#include "util/path.h"

/* On a host that shares the directory, a program there may need what only the tree's copy has. */
static bool runs_from_directory(struct shipped_job shipped, const char *path)
{
    const struct offer_message *offer = shipped.offer;
    CLEANUP(elf_links_clear) struct elf_links links = {0};

    if (shipped.directory == NULL || shipped.directory->is_copy)
        return shipped.directory != NULL;
    bool needs_tree = shipped.directory->has_old_programs ||
                      (!offer->is_head && (offer->with_glibc || offer->relocation.alters_programs));
    CLEANUP_FREE char *copy = needs_tree ? xasprintf("%s%s", shipped.root, path) : NULL;
    CLEANUP_FREE char *wrapped = needs_tree ? rewrite_wrapped_path(copy) : NULL;

    return !needs_tree || !(elf_read_links(copy, &links) || access(wrapped, F_OK) == 0);
}

void relocation_command(struct shipped_job shipped, int index, struct strv *argv)
{
    const struct relocation *relocation = &shipped.offer->relocation;

    if (index >= relocation->command_count)
        return;
    const struct shipped_command *command = &relocation->commands[index];

    strv_clear(argv);
    for (int i = 0; i < command->argv.count; i++) {
        const char *word = command->argv.items[i], *path = strchrnul(word, '/');
        bool is_in_tree =
            ints_set_has(&command->moved, i) &&
            !(ints_set_has(&command->mirrored, i) && runs_from_directory(shipped, path));

        strv_take(argv, xasprintf("%.*s%s%s", (int)(path - word), word,
                                  is_in_tree ? shipped.root : "", path));
    }
}

static void add_under(struct strv *moved, const char *root, const struct strv *paths)
{
    for (int i = 0; i < paths->count; i++)
        strv_take(moved, xasprintf("%s%s", paths->items[i][0] == '/' ? root : "", paths->items[i]));
}

void relocation_tool(struct shipped_job shipped, struct strv *argv, struct strv *env)
{
    CLEANUP(strv_clear) struct strv folders = {0};

    relocation_command(shipped, 0, argv);
    add_under(&folders, shipped.root, &shipped.offer->relocation.libraries);
    env_set_list(env, shipped.offer->with_glibc ? LOADER_PATH_VARIABLE : "LD_LIBRARY_PATH",
                 &folders, ":");
}

/* Modules in the user's directory are taken from there, where their data lies beside them. */
static void add_from_directory(struct strv *moved, const struct directory_paths *directory,
                               const struct strv *paths)
{
    for (int i = 0; directory && !directory->is_partial && i < paths->count; i++)
        if (place_within(directory->home, paths->items[i]) ||
            place_within(directory->spelled, paths->items[i]))
            strv_take(moved, paths_to_host(directory, paths->items[i]));
}

/* Prepends to the variable, and records it as a default so that spawned jobs do not inherit it. */
static void set_paths(struct local_job *job, struct strv *env, const char *name,
                      const struct strv *paths)
{
    CLEANUP_FREE char *list = search_path_join(job->run->files, paths);

    environment_prepend(env, name, list);
    CLEANUP_FREE char *value = xstrdup(env_get(env, name));

    env_unset(env, name);
    local_job_set_default(job, env, name, value);
    if (strcmp(name, "PATH") == 0)
        local_run_set_tool_path(job->run, value);
    if (starts_with(name, "PMIX_"))
        local_run_set_variable(job->run, name, value);
}

/* The loader complains of a preloaded library that is not there. */
static void drop_originals(struct strv *env, const char *name, const struct strv *originals)
{
    CLEANUP(strv_clear) struct strv before = {0}, after = {0};

    strv_split(&before, env_get(env, name), ": ");
    for (int i = 0; i < before.count; i++)
        if (!strv_has(originals, before.items[i]))
            strv_add(&after, before.items[i]);
    env_set_list(env, name, &after, ":");
}

static void gather(const struct strv *entries, const char *name, struct strv *paths)
{
    for (int i = 0; i < entries->count; i++)
        if (starts_with(entries->items[i], name) && entries->items[i][strlen(name)] == '=')
            strv_add(paths, entries->items[i] + strlen(name) + 1);
}

static void set_all(struct shipped_job shipped, struct local_job *job, struct strv *env,
                    const struct strv *entries, bool replaces)
{
    CLEANUP(strv_clear) struct strv names = {0};

    for (int i = 0; i < entries->count; i++) {
        CLEANUP_FREE char *name = xstrndup(entries->items[i], strcspn(entries->items[i], "="));
        CLEANUP(strv_clear) struct strv paths = {0}, moved = {0};

        if (strv_has(&names, name))
            continue;
        strv_add(&names, name);
        gather(entries, name, &paths);
        if (strcmp(name, "PYTHONPATH") == 0)
            add_from_directory(&moved, shipped.directory, &paths);
        add_under(&moved, shipped.root, &paths);
        if (replaces)
            env_unset(env, name);
        else if (strcmp(name, "LD_PRELOAD") == 0)
            drop_originals(env, name, &paths);
        set_paths(job, env, name, &moved);
    }
}

/* Of "NAME VERSION" items, the first that this host's own library of that name lacks; or NULL. */
static const char *find_unmet(const struct strv *versions, const struct strv *drivers,
                              const struct strv *system)
{
    const char *unmet = NULL;

    for (int i = 0; unmet == NULL && i < versions->count; i++) {
        const char *item = versions->items[i], *space = strchrnul(item, ' ');
        CLEANUP_FREE char *name = xstrndup(item, (size_t)(space - item));
        CLEANUP_FREE char *own =
            *space && strv_has(drivers, name) ? libraries_search(system, name) : NULL;

        unmet = own && !elf_has_version(own, space + 1) ? item : NULL;
    }
    return unmet;
}

/* Adds the shipped copy of each fabric library that the host lacks, and the symbol versions that
 * the copy needs. */
static void add_missing_drivers(struct shipped_job shipped, const struct strv *system,
                                struct strv *folders, struct strv *versions)
{
    const struct strv *names = &shipped.offer->relocation.fallbacks;

    for (int i = 0; i < names->count; i++) {
        CLEANUP_FREE char *own = libraries_search(system, names->items[i]);
        CLEANUP_FREE char *path = xasprintf("%s/" FALLBACK_FOLDER "/%s/%s", shipped.root,
                                            names->items[i], names->items[i]);
        struct elf_links links;

        if (own == NULL && elf_read_links(path, &links)) {
            strv_take(folders, path_folder(path));
            strv_add_all(versions, &links.versions);
            elf_links_clear(&links);
        }
    }
}

/* A host's fabric libraries belong together, so if one is too old for the program, none is used. */
static void add_fallbacks(struct shipped_job shipped, const struct local_job *job,
                          struct strv *folders)
{
    const struct relocation *relocation = &shipped.offer->relocation;
    CLEANUP(strv_clear) struct strv system = {0}, versions = {0};

    if (relocation->fallbacks.count)
        libraries_system_folders(&system);
    strv_add_all(&versions, &relocation->versions);
    add_missing_drivers(shipped, &system, folders, &versions);
    const char *unmet = find_unmet(&versions, &relocation->fallbacks, &system);

    for (int i = 0; unmet && i < relocation->fallbacks.count; i++)
        strv_take(folders, xasprintf("%s/" FALLBACK_FOLDER "/%s", shipped.root,
                                     relocation->fallbacks.items[i]));
    if (unmet && access("/dev/infiniband", F_OK) == 0) {
        CLEANUP_FREE char *text =
            xasprintf("muster: %s: its fabric libraries lack %s, so shipped ones are "
                      "used, which may find no fabric",
                      job->plan->host, unmet);

        uplink_send(job->run->uplink, &(struct message){.type = MSG_LOG, .log = {text, "fabric"}});
    }
}

/* A shipped library that is preloaded enters the host's tools too, and needs its libraries there.
 */
static void set_library_path(struct shipped_job shipped, struct local_job *job, struct strv *env,
                             const struct strv *folders)
{
    if (folders->count)
        set_paths(job, env, shipped.offer->with_glibc ? LOADER_PATH_VARIABLE : "LD_LIBRARY_PATH",
                  folders);
    const char *list = env_get(env, "LD_LIBRARY_PATH");

    if (list == NULL || env_get(&shipped.offer->relocation.prepended, "LD_PRELOAD"))
        return;
    CLEANUP_FREE char *hidden = search_path_hide(job->run, shipped.root, list);

    if (strcmp(hidden, list) != 0) {
        env_unset(env, "LD_LIBRARY_PATH");
        local_job_set_default(job, env, "LD_LIBRARY_PATH", hidden);
    }
}

static void tell_python(struct shipped_job shipped, struct local_job *job, struct strv *env)
{
    const struct directory_paths *paths = shipped.directory;
    bool is_moved = paths && paths->is_moved && !paths->is_partial;

    if (shipped.offer->relocation.sites.count && (is_moved || job->spec->spawned)) {
        CLEANUP_FREE char *text =
            xasprintf("%s\n%s\n%s", shipped.root, is_moved ? paths->home + 1 : "",
                      is_moved ? paths->path : "");

        env_set(env, "MUSTER_MOVED_PATHS", text);
        env_set(&job->defaults, "MUSTER_MOVED_PATHS", text);
    }
}

void relocation_variables(struct shipped_job shipped, struct local_job *job, struct strv *env)
{
    const struct relocation *relocation = &shipped.offer->relocation;
    CLEANUP(strv_clear) struct strv folders = {0};

    if (shipped.offer->is_head)
        return;
    CLEANUP_FREE char *converters = path_from(shipped.root, CONVERTERS_FOLDER),
                      *list = path_from(converters, "gconv-modules");

    set_all(shipped, job, env, &relocation->prepended, false);
    set_all(shipped, job, env, &relocation->replaced, true);
    add_under(&folders, shipped.root, &relocation->libraries);
    add_fallbacks(shipped, job, &folders);
    local_run_add_libraries(job->run, &folders);
    set_library_path(shipped, job, env, &folders);
    if (relocation->needs_converters && !shipped.offer->with_glibc && access(list, F_OK) == 0)
        local_job_set_default(job, env, "GCONV_PATH", converters);
    tell_python(shipped, job, env);
}

static bool leads_to(const char *link, const char *target)
{
    char text[PATH_MAX] = "";

    return readlink(link, text, sizeof text - 1) > 0 && strcmp(text, target) == 0;
}

static void call_by_link(struct strv *argv, const char *target, const char *name)
{
    CLEANUP(elf_links_clear) struct elf_links links = {0};
    bool is_script = !elf_read_links(target, &links);

    for (int i = 0; is_script && i < argv->count; i++) {
        if (strcmp(argv->items[i], target) == 0) {
            free(argv->items[i]);
            argv->items[i] = xasprintf("./%s", name);
        }
    }
}

/* A preloaded file of that name stays, and so does an earlier job's link. */
void relocation_link_programs(struct shipped_job shipped, const char *directory, struct strv *argv)
{
    const struct strv *links = &shipped.offer->relocation.links;

    for (int i = 0; i + 1 < links->count; i += 2) {
        CLEANUP_FREE char *path = path_from(directory, links->items[i]),
                          *folder = path_folder(path);
        CLEANUP_FREE char *target = xasprintf("%s%s", shipped.root, links->items[i + 1]);

        if (links->items[i][0] != '/' && path_make_folders(folder, ACCESSPERMS) == 0 &&
            (symlink(target, path) == 0 || leads_to(path, target)))
            call_by_link(argv, target, links->items[i]);
    }
}
