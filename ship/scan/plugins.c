#include "ship/scan/plugins.h"

#include <fnmatch.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

#include "ship/archive/places.h"
#include "util/alloc.h"
#include "util/os/elf_file.h"
#include "util/os/libraries.h"
#include "util/path.h"

#define INTEL_FABRIC "{lib,lib/libfabric,libfabric/lib,opt/mpi/libfabric/lib}"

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
    /* Open MPI 4's own PMIx goes by OPAL_PREFIX, and hangs if it gets PMIX_PKGDATADIR too. */
    {"mca_pmix_pmix3x.so", "pmix", "mca_*.so", NULL, false},
    {"mca_pmix_pmix3x.so", "share/pmix", "*.txt", NULL, false},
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

/* In the user's directory, a host could have laid out a library and a link to any folder. */
static bool is_installed_at(const struct scan *scan, const char *base, const char *folder)
{
    return !place_within(scan->request->directory, base) || scan_may_take(scan, folder);
}

static void apply_rule(struct scan *scan, const struct plugin_rule *rule, const char *file)
{
    char *base = path_folder(file), *folder;

    for (int step = 0; !(folder = find_folder(base, rule->folder)) && step < MOST_STEPS_UP &&
                       *base && !is_prefix(base);
         step++)
        *strrchr(base, '/') = '\0';
    if (folder && strcmp(folder, "/etc") != 0 && is_installed_at(scan, base, folder)) {
        scan_add_folder(scan, folder,
                        (struct folder_choice){FOLDER_INSTALLED, .wanted = rule->pattern});
        if (rule->variable)
            scan_set(scan, rule->variable, rule->names_base ? base : folder);
    }
    free(folder);
    free(base);
}

/* Adds the files that match below `base`. Returns the first one's folder for the caller to free. */
static char *add_matching(struct scan *scan, const char *base, const char *name)
{
    CLEANUP_FREE char *pattern = path_pattern_below(base, name);
    CLEANUP(globfree) glob_t matches = {0};

    glob(pattern, GLOB_BRACE, NULL, &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++)
        if (is_installed_at(scan, base, matches.gl_pathv[i]))
            scan_add_linked(scan, matches.gl_pathv[i]);
    return matches.gl_pathc ? path_folder(matches.gl_pathv[0]) : NULL;
}

/* Intel MPI opens its own libfabric by name. conda, pip and oneAPI each lay its files out in their
 * own way, and older releases have libmpi in lib/release. */
static void add_intel_mpi(struct scan *scan, const char *file)
{
    CLEANUP_FREE char *base = path_folder(file), *tuning = NULL;

    for (int step = 0; step < 2 && !tuning && *base; step++) {
        *strrchr(base, '/') = '\0';
        tuning = add_matching(scan, base, "{opt/mpi/,}etc/tuning_*.dat");
    }
    if (tuning == NULL)
        return;
    CLEANUP_FREE char *library = add_matching(scan, base, INTEL_FABRIC "/libfabric.so*"),
                      *providers = add_matching(scan, base, INTEL_FABRIC "{,/prov}/*-fi.so");

    scan_set(scan, "I_MPI_ROOT", base);
    if (library)
        strv_add_once(&scan->found->relocation.libraries, library);
    if (providers)
        scan_set(scan, "FI_PROVIDER_PATH", providers);
}

void plugins_add(struct scan *scan, const char *file)
{
    if (fnmatch("libmpi?(_abi).so*", basename(file), FNM_EXTMATCH) == 0)
        add_intel_mpi(scan, file);
    for (const struct plugin_rule *rule = rules; rule < rules + COUNT_OF(rules); rule++)
        if (fnmatch(rule->file, basename(file), 0) == 0 &&
            !(rule->variable && env_get(&scan->found->relocation.replaced, rule->variable)))
            apply_rule(scan, rule, file);
}

/* Memcheck cannot start without the symbols of the loader, which distributions strip. Ours serve a
 * host that has the same one. */
const char *plugins_option(struct scan *scan, const char *program)
{
    CLEANUP_FREE char *loader =
        strcmp(basename(program), "valgrind") == 0 ? realpath(libraries_own_loader(), NULL) : NULL;
    CLEANUP(elf_identity_clear)
    struct elf_identity identity = loader ? elf_identify(loader, 0) : (struct elf_identity){0};
    const char *id = identity.build_id;

    if (id && strlen(id) > 2) {
        CLEANUP_FREE char *symbols =
            xasprintf("/usr/lib/debug/.build-id/%.2s/%s.debug", id, id + 2);
        CLEANUP_FREE char *folder =
            xasprintf(".debug%.*s", (int)(basename(loader) - loader) - 1, loader);

        scan_add_as(scan, symbols, folder, basename(symbols), 0);
    }

    return id ? "--extra-debuginfo-path=/.debug" : NULL;
}
