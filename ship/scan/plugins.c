#include "ship/scan/plugins.h"

#include <fnmatch.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"
#include "util/os/elf_file.h"
#include "util/os/libraries.h"
#include "util/path.h"

enum {
    MOST_STEPS_UP = 5
};

/* Systems differ in where they put such a folder, so it is looked for beside the file, and then
 * further and further up. Of the rows for one variable, the first to find something counts. */
static const struct plugin_rule {
    const char *file, *folder, *pattern;
    const char *variable; /* gets the folder; may be NULL */
    bool names_base;      /* it gets the directory in which the folder was found instead */
} rules[] = {
    {"libopen-pal.so*", "openmpi", "mca_*.so", NULL, false},
    {"libopen-pal.so*", "share/openmpi", "*.txt", "OPAL_PREFIX", true},
    {"libopen-pal.so*", "share/openmpi/amca-param-sets", "*", NULL, false},
    {"libopen-pal.so*", "etc/openmpi*", "*.conf", "OPAL_SYSCONFDIR", false},
    {"libopen-pal.so*", "etc", "openmpi-mca-params*.conf", "OPAL_SYSCONFDIR", false},
    {"libpmix.so*", "pmix", "*mca_*.so", "PMIX_MCA_mca_base_component_path", false},
    {"libpmix.so*", "share/pmix", "*.txt", "PMIX_PKGDATADIR", false},
    {"libucs.so*", "ucx", "*.so*", NULL, false},
    {"libfabric.so*", "libfabric", "*-fi.so", "FI_PROVIDER_PATH", false},
    {"valgrind*", "lib*/valgrind", "*", "VALGRIND_LIB", false},
};

/* The first directory that matches, or NULL. The caller frees it. */
static char *find_folder(const char *base, const char *folder)
{
    CLEANUP_FREE char *pattern = path_pattern_below(base, folder);
    char *found = NULL;
    CLEANUP(globfree) glob_t matches = {0};

    glob(pattern, GLOB_MARK, NULL, &matches);
    /* libexec comes after lib, and has the tools where both exist. */
    for (size_t i = matches.gl_pathc; i > 0 && found == NULL; i--)
        if (matches.gl_pathv[i - 1][strlen(matches.gl_pathv[i - 1]) - 1] == '/')
            found = realpath(matches.gl_pathv[i - 1], NULL);
    return found;
}

/* One install must not get the folders of another, which lies above it. */
static bool is_prefix(const char *base)
{
    char *share = strcmp(base, "/usr") != 0 && !starts_with(base, "/usr/lib")
                      ? find_folder(base, "share")
                      : NULL;

    free(share);
    return share != NULL;
}

static void apply_rule(struct scan *scan, const struct plugin_rule *rule, const char *file)
{
    char *base = path_folder(file), *folder;

    for (int step = 0; !(folder = find_folder(base, rule->folder)) && step < MOST_STEPS_UP &&
                       *base && !is_prefix(base);
         step++)
        *strrchr(base, '/') = '\0';
    if (folder && strcmp(folder, "/etc") != 0) {
        scan_add_folder(scan, folder, rule->pattern, NULL);
        if (rule->variable)
            scan_set(scan, rule->variable, rule->names_base ? base : folder);
    }
    free(folder);
    free(base);
}

void plugins_add(struct scan *scan, const char *file)
{
    for (const struct plugin_rule *rule = rules; rule < rules + COUNT_OF(rules); rule++)
        if (fnmatch(rule->file, basename(file), 0) == 0 &&
            !(rule->variable && env_get(&scan->relocation->replaced, rule->variable)))
            apply_rule(scan, rule, file);
}

/* Memcheck cannot start without the symbols of the loader, which distributions strip. Ours serve a
 * host that has the same one. */
const char *plugins_option(struct scan *scan, const char *program)
{
    CLEANUP_FREE char *loader =
        strcmp(basename(program), "valgrind") == 0 ? realpath(libraries_own_loader(), NULL) : NULL;
    CLEANUP_FREE char *id = loader ? elf_build_id(loader) : NULL;

    if (id && strlen(id) > 2) {
        CLEANUP_FREE char *symbols =
            xasprintf("/usr/lib/debug/.build-id/%.2s/%s.debug", id, id + 2);
        CLEANUP_FREE char *folder =
            xasprintf(".debug%.*s", (int)(basename(loader) - loader) - 1, loader);

        scan_add_as(scan, symbols, folder, basename(symbols), 0);
    }

    return id ? "--extra-debuginfo-path=/.debug" : NULL;
}
