#include "ship/scan/data.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ship/archive/places.h"
#include "ship/archive/reach.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/os/environment.h"
#include "util/path.h"

/* Such a variable names a list, a place to write to, or a whole installation. */
#define NAMES_NO_DATA                                                                              \
    "@(*(*_)@(OUT*|TMP*|TEMP*|SCRATCH*|CACHE*|LOG?(S|DIR|FILE)|WORK*|RESULT*|SAVE*|RUN|"           \
    "CHECKPOINT*"                                                                                  \
    "|CKPT*|PREFIX)*(_*)|?(*LIBRARY_|PYTHON|MAN)PATH|@(LD|XDG|MUSTER|CONDA|BASH)_*|?(?)?(?)?(?))"

enum {
    MOST_UNASKED_BYTES = 1 << 30,
    BYTES_LIKE_A_FILE = 20 << 10
};

static bool count_bytes(void *owner, const char *source, struct stat *status)
{
    long long *bytes = owner;

    (void)source;
    *bytes += status->st_size + BYTES_LIKE_A_FILE;
    return S_ISDIR(status->st_mode) && *bytes <= MOST_UNASKED_BYTES;
}

/* False too for an empty folder, which is one to write to. */
static bool is_modest(const char *path)
{
    CLEANUP(manifest_clear) struct manifest folders = {0};
    struct stat status;
    struct error ignored;
    long long bytes = 0;

    if (stat(path, &status) == 0 && S_ISREG(status.st_mode))
        bytes = status.st_size;
    else
        manifest_add_contents(&folders, "", path, count_bytes, &bytes, &ignored);
    return bytes > 0 && bytes <= MOST_UNASKED_BYTES;
}

static void add_whole(struct scan *scan, const char *path, struct folder_choice choice)
{
    scan->package = scan_name_package(scan, basename(path));
    scan_add_folder(scan, path, choice);
    scan_add_linked(scan, path); /* in case it is a library */
    scan->package = 0;
}

enum data_source {
    FROM_INSTALLATION, /* which any spawn may have */
    FROM_SETTINGS,
    FROM_VARIABLE /* which may mean each host's own, as on a shared file system */
};

static void add_found(struct scan *scan, const char *path, enum data_source source)
{
    CLEANUP_FREE char *real = realpath(path, NULL);
    const char *directory = scan->request->directory;

    if (real == NULL || scan_is_mirrored(scan, real) || place_within(real, directory) ||
        scan_is_ignored(scan, real, true))
        return;
    bool is_public =
        source == FROM_INSTALLATION && strcmp(real, path) == 0 && !place_within(directory, real);

    if (!(is_public || scan_may_take(scan, real)) || !scan_is_new(scan, "data", path) ||
        !is_modest(real))
        return;
    if (source == FROM_VARIABLE) {
        CLEANUP_FREE char *plain = path_plain("/", path);

        scan_add_link(scan, plain, real);
        strv_add_once(&scan->found->history.given, real);
    } else {
        scan_add_place(scan, path);
    }
    add_whole(scan, path,
              (struct folder_choice){FOLDER_INSTALLED, .skipped = "@(doc|man|info|*.a|libc.so*)"});
}

/* The folder above that with the file, if it is a bin or a lib. The caller frees it. */
static char *prefix_of(const char *real)
{
    char *prefix = path_folder(real);

    if (fnmatch("*/lib/*-linux-gnu*", prefix, 0) == 0)
        *strrchr(prefix, '/') = '\0';
    if (fnmatch("/?*/@(bin|sbin|lib|lib64)", prefix, FNM_EXTMATCH) == 0)
        *strrchr(prefix, '/') = '\0';
    else
        prefix[0] = '\0';
    return prefix;
}

/* A prefix that many packages share has a folder for each: share/gromacs for libgromacs_mpi.so. */
static void add_namesake(struct scan *scan, const char *real)
{
    CLEANUP_FREE char *prefix = prefix_of(real);
    const char *name = basename(real) + (starts_with(basename(real), "lib") ? strlen("lib") : 0);
    CLEANUP_FREE char *path = xasprintf("%s/share/%.*s", prefix, (int)strcspn(name, "._-"), name);

    for (char *at = strrchr(path, '/'); *at && access(path, F_OK) < 0; at++)
        *at = (char)tolower((unsigned char)*at);
    if (prefix[0] && fnmatch("@(?(?)?(?)|gcc|python*)", basename(path), FNM_EXTMATCH) != 0)
        add_found(scan, path, FROM_INSTALLATION);
}

static void add_own_prefix(struct scan *scan, const char *program)
{
    static const char *const parts[] = {"share", "lib", "lib64", "libexec", "etc"};
    CLEANUP_FREE char *prefix = prefix_of(program);

    if (!prefix[0] || fnmatch("@(/usr|/usr/local|/opt|*/.local)", prefix, FNM_EXTMATCH) == 0 ||
        reach_is_too_wide(prefix))
        return;
    for (int i = 0; i < COUNT_OF(parts); i++) {
        CLEANUP_FREE char *part = path_from(prefix, parts[i]);

        add_found(scan, part, strcmp(parts[i], "etc") == 0 ? FROM_SETTINGS : FROM_INSTALLATION);
    }
}

static bool mentions(const struct strv *files, const char *name)
{
    bool is_there = false;

    for (int i = 0; i < files->count && !is_there; i++) {
        size_t size;
        char *bytes = file_map(files->items[i], &size), *at = bytes;

        while (at && !is_there &&
               (at = memmem(at, size - (size_t)(at - bytes), name, strlen(name)))) {
            at += strlen(name);
            is_there = at == bytes + size || !(isalnum((unsigned char)*at) || *at == '_');
        }
        if (bytes)
            munmap(bytes, size);
    }
    return is_there;
}

/* Keys and tokens lie under hidden names. */
static bool may_be_data(const struct scan *scan, const char *path)
{
    CLEANUP_FREE char *real = realpath(path, NULL);
    struct stat status;

    return real && stat(real, &status) == 0 && reach_allows_named(real, S_ISDIR(status.st_mode)) &&
           (!strstr(real, "/.") || strstr(real, "/share/")) && !scan_is_mirrored(scan, real);
}

static void add_variable(struct scan *scan, const char *entry, const struct strv *files)
{
    CLEANUP_FREE char *name = xstrndup(entry, strcspn(entry, "="));
    CLEANUP(strv_clear) struct strv paths = {0}, usable = {0};
    /* Then its own folder must be the copy, which it can write to. */
    bool runs_from_copy = place_within(scan->request->directory, files->items[0]);

    if (!starts_with(entry + strlen(name), "=/") || strv_has(&scan->request->secrets, name) ||
        env_describes_host(entry) || fnmatch(NAMES_NO_DATA, name, FNM_EXTMATCH) == 0)
        return;
    strv_split(&paths, entry + strlen(name) + 1, ":");
    for (int i = 0; i < paths.count; i++)
        if (may_be_data(scan, paths.items[i]) &&
            !(runs_from_copy && place_within(paths.items[i], files->items[0])))
            strv_add(&usable, paths.items[i]);
    if (usable.count && mentions(files, name))
        for (int i = 0; i < usable.count; i++)
            add_found(scan, usable.items[i], FROM_VARIABLE);
}

void data_add_for(struct scan *scan, const char *real, const struct strv *libraries,
                  bool has_prefix)
{
    CLEANUP(strv_clear) struct strv files = {0};

    strv_add(&files, real);
    strv_add_all(&files, libraries);
    if (!has_prefix)
        add_own_prefix(scan, real);
    for (int i = 0; !has_prefix && i < files.count; i++)
        add_namesake(scan, files.items[i]);
    for (int i = 0; i < scan->env.count; i++)
        add_variable(scan, scan->env.items[i], &files);
}

void data_add_beside(struct scan *scan, const char *script, const char *word)
{
    CLEANUP_FREE char *folder = path_folder(script);

    if (starts_with(word, folder) && word[strlen(folder)] == '/' && !reach_is_too_wide(folder) &&
        !place_within(scan->request->directory, script) && may_be_data(scan, word))
        add_found(scan, word, FROM_VARIABLE);
}

void data_add_also(struct scan *scan, const char *path)
{
    CLEANUP_FREE char *real = access(path, R_OK) == 0 ? realpath(path, NULL) : NULL;
    struct stat status;

    if (real == NULL || stat(real, &status) < 0) {
        scan_fail(scan, "--ship-also: cannot read %s: %m", path);
    } else if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) {
        scan_fail(scan, "--ship-also: %s is not a regular file or a directory", path);
    } else if (reach_is_too_wide(real) || place_within(real, scan->request->directory) ||
               fnmatch("/@(usr|etc|@(proc|sys)?(/*))", real, FNM_EXTMATCH) == 0) {
        scan_fail(scan, "--ship-also: %s holds more than the job's files; name a part of it", path);
    } else {
        if (scan_is_mirrored(scan, real) && scan_is_ignored(scan, real, S_ISDIR(status.st_mode)))
            strv_add_once(&scan->found->unmirrored, real);
        if (!scan_is_mirrored(scan, real))
            scan_add_place(scan, path);
        add_whole(scan, path, (struct folder_choice){.kind = FOLDER_INSTALLED});
    }
}
