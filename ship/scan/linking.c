#include "ship/scan/linking.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "ship/archive/places.h"
#include "ship/scan/ask.h"
#include "ship/scan/plugins.h"
#include "util/alloc.h"
#include "util/os/elf_file.h"
#include "util/os/libraries.h"
#include "util/path.h"

/* These must match the host's kernel module, so they never travel. */
static const char *const gpu_drivers[] = {"libcuda.so*",   "libnvidia-*",   "libnvcuvid.so*",
                                          "libhsakmt.so*", "libze_intel_*", NULL};

/* MPI libraries and PyTorch are linked with these even where there is no such device, so a host
 * that has none of its own needs ours. */
static const char *const device_libraries[] = {
    "libibverbs.so*", "librdmacm.so*", "libibumad.so*",     "libmlx[45].so*",
    "libefa.so*",     "libpsm*.so*",   "libinfinipath.so*", "libcxi.so*",
    "libxpmem.so*",   "libdrm.so*",    "libdrm_*",          NULL};

static bool is_among(const char *const *patterns, const char *name)
{
    while (*patterns && fnmatch(*patterns, name, 0) != 0)
        patterns++;
    return *patterns;
}

enum {
    MOST_AT_ONCE = 200 /* their paths must fit in one variable */
};

/* One question to the loader, and its answer. */
struct loading {
    const char *program;
    struct strv plugins; /* to load into it */
    struct strv found, missing;
    struct strv relative, absolute; /* the folders that those files name, by $ORIGIN or not */
};

static void loading_clear(struct loading *self)
{
    strv_clear(&self->plugins);
    strv_clear(&self->found);
    strv_clear(&self->missing);
    strv_clear(&self->relative);
    strv_clear(&self->absolute);
}

/* NULL if the program uses the system's. The caller frees it. */
static char *find_private_loader(const char *program)
{
    CLEANUP_FREE char *named = elf_interpreter(program),
                      *own = realpath(libraries_own_loader(), NULL);
    CLEANUP_FREE char *real = named ? realpath(named, NULL) : NULL;

    return named && !(real && own && strcmp(real, own) == 0) ? xstrdup(named) : NULL;
}

/* With that variable the loader goes on after a library that is missing, unlike with --list. */
static int ask_loader(const struct scan *scan, struct loading *loading, struct error *err)
{
    CLEANUP(question_clear)
    struct question question = {
        .cwd = scan->cwd, .is_confined = true, .is_for_spawn = scan->request->earlier};
    CLEANUP(strv_clear) struct strv lines = {0};
    CLEANUP_FREE char *private = find_private_loader(loading->program);

    strv_add(&question.argv, private ? private : libraries_own_loader());
    if (private && strstr(basename(private), "musl")) /* which knows no such variable */
        strv_add(&question.argv, "--list");
    strv_add(&question.argv, loading->program);
    env_set(&question.env, "LD_TRACE_LOADED_OBJECTS", "1");
    env_set_list(&question.env, "LD_PRELOAD", &loading->plugins, ":");
    if (env_get(&scan->env, "LD_LIBRARY_PATH"))
        env_set(&question.env, "LD_LIBRARY_PATH", env_get(&scan->env, "LD_LIBRARY_PATH"));
    int result = ask(&question, '\n', &lines, err);

    for (int i = 0; i < lines.count; i++)
        libraries_read_listed(lines.items[i], &loading->found, &loading->missing);
    return result;
}

/* NULL if there is no such folder. The caller frees it. */
static char *resolve_searched(const char *item, const char *file, bool *is_relative)
{
    CLEANUP_FREE char *origin = path_folder(file);

    *is_relative = fnmatch("$?({)ORIGIN*", item, FNM_EXTMATCH) == 0;
    CLEANUP_FREE char *path = *is_relative ? xasprintf("%s%s", origin, strchrnul(item, '/')) : NULL;

    return realpath(path ? path : item, NULL);
}

static void note_search_path(struct loading *loading, const char *list, const char *file)
{
    CLEANUP(strv_clear) struct strv items = {0};
    bool is_relative;

    strv_split(&items, list, ":");
    for (int i = 0; i < items.count; i++) {
        CLEANUP_FREE char *real = resolve_searched(items.items[i], file, &is_relative);

        if (real)
            strv_add_once(is_relative ? &loading->relative : &loading->absolute, real);
    }
}

static bool has_absolute_folder(const char *search_path)
{
    return search_path && (search_path[0] == '/' || strstr(search_path, ":/"));
}

/* DT_RPATH beats LD_LIBRARY_PATH, and would let a host's own files at those paths win. */
static void note_links(struct scan *scan, const char *real, const struct elf_links *links)
{
    struct file_entry *entry = manifest_find(scan->manifest, real + 1);

    scan->found->machine = scan->found->machine ? scan->found->machine : links->machine;
    scan->found->glibc = MAX(scan->found->glibc, links->glibc);
    if (entry && has_absolute_folder(links->search_path))
        entry->rpath_offset = links->rpath_offset;
    if (entry && links->has_interpreter && !strstr(basename(real), ".so")) {
        CLEANUP_FREE char *loader = find_private_loader(real);

        entry->flags |= loader && access(loader, X_OK) == 0 ? FILE_HAS_OWN_LOADER : FILE_IS_PROGRAM;
    }
    for (int i = 0; i < links->versions.count; i++)
        if (is_among(device_libraries, links->versions.items[i]))
            strv_add_once(&scan->found->relocation.versions, links->versions.items[i]);
    for (int i = 0; i < links->needed.count; i++)
        if (links->needed.items[i][0] == '/' && scan_may_take(scan, links->needed.items[i]))
            scan_add_place(scan, links->needed.items[i]);
}

/* Returns its real path for the caller to free, or NULL if it is no ELF file. */
static char *add_file(struct scan *scan, const char *file, struct elf_links *links)
{
    char *real = elf_read_links(file, links) ? scan_add_path(scan, file) : NULL;

    if (real && scan_is_new(scan, "noted", real)) {
        note_links(scan, real, links);
        plugins_add(scan, real);
    }
    return real;
}

/* Another host's CPU may lack what this one's special build of a library needs. */
static char *plain_build(const char *cwd, const char *listed)
{
    char *path = path_from(cwd, listed), *special = strstr(path, "/glibc-hwcaps/");
    CLEANUP_FREE char *plain =
        special ? xasprintf("%.*s/%s", (int)(special - path), path, basename(path)) : NULL;

    if (plain && access(plain, R_OK) == 0)
        memcpy(path, plain, strlen(plain) + 1);
    return path;
}

/* Returns the real path of its folder if the loader must find it there, for the caller to free. */
static char *add_library(struct scan *scan, struct loading *loading, const char *path)
{
    CLEANUP(elf_links_clear) struct elf_links links = {0};
    CLEANUP_FREE char *folder = path_folder(path), *real = NULL;
    const char *name = basename(path);

    if (library_is_glibc(name) || is_among(gpu_drivers, name))
        return NULL;
    if (is_among(device_libraries, name) && elf_read_links(path, &links)) {
        CLEANUP_FREE char *place = xasprintf(FALLBACK_FOLDER "/%s", name);

        strv_add_once(&scan->found->relocation.fallbacks, name);
        scan_add_as(scan, path, place, name, 0);
        scan->found->glibc = MAX(scan->found->glibc, links.glibc);
        real = scan_add_path(scan, folder);
        if (real) /* it moves, so $ORIGIN no longer finds its neighbours */
            strv_add_once(&loading->absolute, real);
        return NULL;
    }
    if ((real = add_file(scan, path, &links)) == NULL)
        return NULL;
    note_search_path(loading, links.search_path, path);
    if (scan_is_new(scan, "listed", real) && (scan->package || loading->plugins.count == 0))
        scan->found->relocation.needs_converters |= elf_imports(real, "iconv_open");
    return strv_has(&loading->plugins, path) ? NULL : scan_add_path(scan, folder);
}

/* $ORIGIN holds on a host too, unless the program runs from the copy of the user's directory. */
static void add_listed(struct scan *scan, struct loading *loading)
{
    CLEANUP(strv_clear) struct strv folders = {0};
    bool keeps_origin = loading->plugins.count ||
                        !place_within(scan->request->directory, loading->program) ||
                        place_within_any(&scan->found->unmirrored, loading->program);

    for (int i = 0; i < loading->found.count; i++) {
        CLEANUP_FREE char *path = plain_build(scan->cwd, loading->found.items[i]);
        CLEANUP_FREE char *folder = add_library(scan, loading, path);

        if (folder)
            strv_add_once(&folders, folder);
    }
    note_search_path(loading, env_get(&scan->env, "LD_LIBRARY_PATH"), loading->program);
    for (int i = 0; i < folders.count; i++)
        if (!keeps_origin || !strv_has(&loading->relative, folders.items[i]) ||
            strv_has(&loading->absolute, folders.items[i]))
            strv_add_once(&scan->found->relocation.libraries, folders.items[i]);
}

/* Such a loader goes only with the C library that was built with it. */
static void add_private_loader(struct scan *scan, const struct loading *loading)
{
    CLEANUP(strv_clear) struct strv paths = {0};
    const char *libc = libraries_find(&loading->found, "libc.so.6");
    char *loader = find_private_loader(loading->program);

    if (loader == NULL)
        return;
    CLEANUP_FREE char *folder = loader_folder(loader);

    strv_take(&paths, loader);
    if (libc)
        libraries_of_glibc(libc, &paths);
    for (int i = 0; i < paths.count; i++) {
        CLEANUP(elf_links_clear) struct elf_links links = {0};

        if (elf_read_links(paths.items[i], &links))
            scan_add_as(scan, paths.items[i], folder, i ? basename(paths.items[i]) : LOADER_NAME,
                        0);
    }
}

static void refuse_missing(struct scan *scan, const struct loading *loading)
{
    for (int i = 0; i < loading->missing.count; i++) {
        char *name = scrub_controls(loading->missing.items[i], '?', "");

        if (!is_among(gpu_drivers, name) && !is_among(device_libraries, name))
            scan_fail(scan,
                      "%s needs %.60s, which this machine lacks, so it cannot be shipped; install "
                      "that here, or add its folder to LD_LIBRARY_PATH",
                      loading->program, name);
    }
}

static bool runs_here(const struct elf_links *links)
{
    CLEANUP(elf_links_clear) struct elf_links own = {0};

    return elf_read_links(libraries_own_loader(), &own) && own.machine == links->machine;
}

static int load_alone(struct scan *scan, struct loading *loading, const struct elf_links *links,
                      struct error *err)
{
    int result = ask_loader(scan, loading, err);

    note_search_path(loading, links->search_path, loading->program);
    add_listed(scan, loading);
    add_private_loader(scan, loading);
    return result;
}

static void list_own(const struct scan *scan, const struct loading *loading,
                     const struct strv *needed, struct strv *own)
{
    for (int i = 0; i < loading->found.count; i++) {
        CLEANUP_FREE char *path = path_from(scan->cwd, loading->found.items[i]),
                          *real = realpath(path, NULL);

        if (real && strv_has(needed, basename(path)) && manifest_find(scan->manifest, real + 1))
            strv_add(own, real);
    }
}

void linking_add_program(struct scan *scan, const char *path, bool must_load, struct strv *own)
{
    CLEANUP(elf_links_clear) struct elf_links links = {0};
    CLEANUP_FREE char *real = add_file(scan, path, &links);
    CLEANUP(loading_clear) struct loading loading = {.program = real};
    struct error err;

    if (real == NULL || !links.has_interpreter || !runs_here(&links))
        return;
    scan_is_new(scan, "listed", real);
    scan->found->relocation.needs_converters |= elf_imports(real, "iconv_open");
    free(scan->program);
    scan->program = xstrdup(real);
    if (load_alone(scan, &loading, &links, &err) < 0 && must_load)
        scan_fail(scan, "%s cannot be loaded on this machine, so it cannot be shipped: %s", real,
                  err.text);
    if (must_load)
        refuse_missing(scan, &loading);
    list_own(scan, &loading, &links.needed, own);
}

/* A library that lies in the first place to be searched, and is shipped already, needs no
 * question. That spares hundreds for a conda environment. */
static bool is_bundled(struct scan *scan, const char *file, const struct elf_links *links,
                       const char *name)
{
    bool is_relative = false;
    CLEANUP_FREE char *first =
        links->search_path && (links->rpath_offset || !env_get(&scan->env, "LD_LIBRARY_PATH"))
            ? xstrndup(links->search_path, strcspn(links->search_path, ":"))
            : NULL;
    CLEANUP_FREE char *folder = first ? resolve_searched(first, file, &is_relative) : NULL;
    CLEANUP_FREE char *path = folder && is_relative ? path_from(folder, name) : NULL;

    return path && manifest_find(scan->manifest, path + 1);
}

/* Files that look for the same libraries in the same way get the same answer. */
static bool needs_anything_new(struct scan *scan, const char *file, const struct elf_links *links)
{
    CLEANUP_FREE char *folder = path_folder(file), *loader = elf_interpreter(file);
    CLEANUP_FREE char *way =
        xasprintf("needs %s %s %s", loader ? loader : "", links->search_path ? folder : "",
                  links->search_path ? links->search_path : "");
    bool is_new = loader && scan_is_new(scan, way, "");

    for (int i = 0; i < links->needed.count; i++)
        is_new |= !library_is_glibc(links->needed.items[i]) &&
                  scan_is_new(scan, way, links->needed.items[i]) &&
                  !is_bundled(scan, file, links, links->needed.items[i]);
    return is_new;
}

static void queue_plugin(struct scan *scan, const char *file, struct loading *loading)
{
    CLEANUP(elf_links_clear) struct elf_links links = {0};
    CLEANUP_FREE char *real = add_file(scan, file, &links);
    CLEANUP(loading_clear) struct loading alone = {.program = real};
    struct error ignored;

    if (real == NULL)
        free(scan_add_path(scan, file));
    if (real == NULL || links.machine != scan->found->machine || links.needed.count == 0 ||
        is_among(device_libraries, basename(file)) || !needs_anything_new(scan, real, &links))
        return;
    if (links.has_interpreter || scan->program == NULL || strpbrk(real, ": "))
        load_alone(scan, &alone, &links, &ignored);
    else
        strv_add(&loading->plugins, real);
}

/* One damaged file makes the loader give up, so then each is tried alone. */
static void load_plugins(struct scan *scan, struct loading *loading)
{
    struct error ignored;

    if (ask_loader(scan, loading, &ignored) == 0 || loading->plugins.count == 1) {
        add_listed(scan, loading);
        return;
    }
    for (int i = 0; i < loading->plugins.count; i++) {
        CLEANUP(loading_clear) struct loading one = {.program = loading->program};

        strv_add(&one.plugins, loading->plugins.items[i]);
        load_plugins(scan, &one);
    }
}

/* A package's plugins are loaded together, and into the program, whose DT_RPATH they inherit. */
void linking_complete(struct scan *scan)
{
    while (scan->linked_done < scan->linked_count) {
        CLEANUP(loading_clear) struct loading loading = {.program = scan->program};

        scan->package = scan->linked[scan->linked_done].package;
        while (scan->linked_done < scan->linked_count && loading.plugins.count < MOST_AT_ONCE &&
               scan->linked[scan->linked_done].package == scan->package)
            queue_plugin(scan, scan->linked[scan->linked_done++].path, &loading);
        if (loading.plugins.count)
            load_plugins(scan, &loading);
    }
    scan->package = 0;
}

/* A user's own build of a library must not lose to the system's, which a wrapper brought along. */
static void put_system_last(struct strv *folders)
{
    CLEANUP(strv_clear) struct strv system = {0};
    struct strv sorted = {0};

    libraries_system_folders(&system);
    for (int i = 0; i < folders->count; i++)
        if (!strv_has(&system, folders->items[i]))
            strv_add(&sorted, folders->items[i]);
    for (int i = 0; i < system.count; i++)
        if (strv_has(folders, system.items[i]))
            strv_add(&sorted, system.items[i]);
    strv_clear(folders);
    *folders = sorted;
}

static void add_converters(struct scan *scan, const char *libc)
{
    CLEANUP_FREE char *folder = path_folder(libc), *source = path_from(folder, "gconv");
    int first = scan->manifest->count;
    struct error ignored;

    manifest_add_contents(scan->manifest, CONVERTERS_FOLDER, source, NULL, NULL, &ignored);
    for (int i = first; i < scan->manifest->count; i++)
        if (scan->manifest->entries[i].type == TYPE_FILE)
            scan->manifest->entries[i].flags |= FILE_IS_CONVERTER;
}

void linking_finish(struct scan *scan)
{
    CLEANUP(strv_clear) struct strv paths = {0};

    linking_complete(scan);
    put_system_last(&scan->found->relocation.libraries);
    if (scan->found->glibc == 0)
        return;
    libraries_own_glibc(&paths);
    for (int i = 0; i < paths.count; i++)
        scan_add_as(scan, paths.items[i], GLIBC_FOLDER, i ? basename(paths.items[i]) : LOADER_NAME,
                    FILE_IS_GLIBC);
    if (scan->found->relocation.needs_converters)
        add_converters(scan, paths.items[1]);
}
