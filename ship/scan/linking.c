#include "ship/scan/linking.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "ship/archive/places.h"
#include "ship/scan/plugins.h"
#include "util/alloc.h"
#include "util/os/elf_file.h"
#include "util/os/libraries.h"
#include "util/path.h"

/* These must match the host's kernel module, so they never travel. */
static const char *const gpu_drivers[] = {"libcuda.so*", "libnvidia-*",   "libnvcuvid.so*",
                                          "libdrm*",     "libhsakmt.so*", "libze_intel_*",
                                          NULL};

/* MPI libraries are linked with these even where there is no such fabric, so a host that has none
 * of its own needs ours. */
static const char *const fabric_drivers[] = {
    "libibverbs.so*", "librdmacm.so*",     "libibumad.so*", "libmlx[45].so*", "libefa.so*",
    "libpsm*.so*",    "libinfinipath.so*", "libcxi.so*",    "libxpmem.so*",   NULL};

static bool is_among(const char *const *patterns, const char *name)
{
    while (*patterns && fnmatch(*patterns, name, 0) != 0)
        patterns++;
    return *patterns;
}

/* Where one file's libraries are looked for. */
struct search {
    struct strv relative; /* by $ORIGIN, which holds on a host too */
    struct strv all;      /* but for the system's */
    bool has_absolute;
};

static void add_own_folders(struct search *search, const char *list, const char *file)
{
    CLEANUP_FREE char *origin = path_folder(file);
    CLEANUP(strv_clear) struct strv items = {0};

    strv_split(&items, list, ":");
    for (int i = 0; i < items.count; i++) {
        const char *item = items.items[i];
        bool is_relative = starts_with(item, "$ORIGIN") || starts_with(item, "${ORIGIN}");

        if (is_relative)
            strv_take(&search->relative, xasprintf("%s%s", origin, strchrnul(item, '/')));
        if (is_relative || item[0] == '/')
            strv_add(&search->all,
                     is_relative ? search->relative.items[search->relative.count - 1] : item);
        search->has_absolute |= item[0] == '/';
    }
}

static void plan_search(struct search *search, struct scan *scan, const struct elf_links *links,
                        const char *file)
{
    bool is_runpath = links->search_path && !links->rpath_offset;

    if (!is_runpath) {
        add_own_folders(search, links->search_path, file);
        strv_add_all(&search->all, &scan->inherited);
    }
    if (!is_runpath && links->has_interpreter && scan->inherited.count == 0)
        strv_add_all(&scan->inherited, &search->all);
    path_split_search(&search->all, env_get(scan->env, "LD_LIBRARY_PATH"), scan->cwd, NULL);
    if (is_runpath)
        add_own_folders(search, links->search_path, file);
}

static void add_fallback(struct scan *scan, const char *name, const char *found)
{
    CLEANUP_FREE char *folder = xasprintf(FALLBACK_FOLDER "/%s", name);

    strv_add_once(&scan->relocation->fallbacks, name);
    scan_add_as(scan, found, folder, name, 0);
}

static void add_to_library_path(struct scan *scan, const char *folder)
{
    CLEANUP_FREE char *real = scan_add_path(scan, folder);

    if (real)
        strv_add_once(&scan->relocation->libraries, real);
}

/* One that is nowhere to be found is left to the hosts: it may be optional, or theirs. */
static void add_library(struct scan *scan, const struct search *search, const char *name,
                        bool keeps_its_place)
{
    if (library_is_glibc(name) || is_among(gpu_drivers, name) || strchr(name, '/'))
        return;
    char *found = libraries_search(&search->all, name);

    /* The loader takes one of that name that it has already. */
    if (scan_is_new(scan, "library", name) && found == NULL)
        found = libraries_search(&scan->system_folders, name);
    if (found == NULL)
        return;
    CLEANUP_FREE char *folder = path_folder(found);

    if (is_among(fabric_drivers, name))
        add_fallback(scan, name, found);
    else if (!(keeps_its_place && strv_has(&search->relative, folder)) &&
             scan_is_new(scan, "searched", folder))
        add_to_library_path(scan, folder);
    scan_add_linked(scan, found);
    free(found);
}

/* DT_RPATH beats LD_LIBRARY_PATH, and would let a host's own files at those paths win. */
static void note_links(struct scan *scan, const char *real, const struct elf_links *links,
                       const struct search *search)
{
    struct file_entry *entry = manifest_find(scan->manifest, real + 1);

    if (entry && search->has_absolute)
        entry->rpath_offset = links->rpath_offset;
    if (entry && links->has_interpreter && !strstr(basename(real), ".so"))
        entry->flags |= FILE_IS_PROGRAM;
}

static void note_driver_versions(struct scan *scan, const struct strv *versions)
{
    for (int i = 0; i < versions->count; i++)
        if (is_among(fabric_drivers, versions->items[i]))
            strv_add_once(&scan->relocation->versions, versions->items[i]);
}

static void complete_file(struct scan *scan, const char *file)
{
    bool is_fallback = is_among(fabric_drivers, basename(file));
    CLEANUP_FREE char *real = is_fallback ? realpath(file, NULL) : scan_add_path(scan, file);
    struct search search = {0};
    struct elf_links links;

    if (real && *real && scan_is_new(scan, "completed", real) && elf_read_links(real, &links)) {
        scan->machine = scan->machine ? scan->machine : links.machine;
        scan->glibc = MAX(scan->glibc, links.glibc);
        plan_search(&search, scan, &links, links.has_interpreter ? real : file);
        note_links(scan, real, &links, &search);
        if (!is_fallback)
            note_driver_versions(scan, &links.versions);
        for (int i = 0; links.machine == scan->machine && i < links.needed.count; i++)
            add_library(scan, &search, links.needed.items[i], !is_fallback);
        plugins_add(scan, real);
        elf_links_clear(&links);
    }
    strv_clear(&search.relative);
    strv_clear(&search.all);
}

/* A user's own build of a library must not lose to the system's, which a wrapper brought along. */
static void put_system_last(struct scan *scan)
{
    struct strv *folders = &scan->relocation->libraries, sorted = {0};

    for (int i = 0; i < folders->count; i++)
        if (!strv_has(&scan->system_folders, folders->items[i]))
            strv_add(&sorted, folders->items[i]);
    for (int i = 0; i < scan->system_folders.count; i++)
        if (strv_has(folders, scan->system_folders.items[i]))
            strv_add(&sorted, scan->system_folders.items[i]);
    strv_clear(folders);
    *folders = sorted;
}

void linking_complete(struct scan *scan)
{
    while (scan->linked_done < scan->linked.count)
        complete_file(scan, scan->linked.items[scan->linked_done++]);
    strv_clear(&scan->inherited);
    put_system_last(scan);
}

void linking_add_glibc(struct scan *scan)
{
    CLEANUP(strv_clear) struct strv paths = {0};

    libraries_own_glibc(&paths);
    for (int i = 0; i < paths.count; i++)
        scan_add_as(scan, paths.items[i], GLIBC_FOLDER, i ? basename(paths.items[i]) : LOADER_NAME,
                    FILE_IS_GLIBC);
}
