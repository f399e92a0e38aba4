#include "util/os/libraries.h"

#include <dlfcn.h>
#include <glob.h>
#include <gnu/libc-version.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/file.h"
#include "util/os/elf_file.h"
#include "util/path.h"

const char *libraries_find(const struct strv *paths, const char *stem)
{
    for (int i = 0; i < paths->count; i++)
        if (starts_with(basename(paths->items[i]), stem))
            return paths->items[i];
    return NULL;
}

void libraries_of_process(pid_t pid, struct strv *paths)
{
    CLEANUP(strv_clear) struct strv maps = {0};

    file_read_pieces(&maps, '\n', "/proc/%d/maps", pid);
    for (int i = 0; i < maps.count; i++)
        if (strchr(maps.items[i], '/') && strstr(maps.items[i], " r-xp "))
            strv_add(paths, strchr(maps.items[i], '/'));
}

static void add_folder(struct strv *folders, const char *path)
{
    char real[PATH_MAX];

    if (realpath(path, real))
        strv_add_once(folders, real);
}

static void read_loader_settings(const char *pattern, int depth, struct strv *folders)
{
    CLEANUP(strv_clear) struct strv lines = {0};
    CLEANUP(globfree) glob_t files = {0};

    glob(pattern, 0, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++)
        file_read_pieces(&lines, '\n', "%s", files.gl_pathv[i]);
    for (int i = 0; i < lines.count; i++) {
        char *line = lines.items[i];

        line[strcspn(line, "#\r")] = '\0';
        CLEANUP_FREE char *included =
            starts_with(line, "include ") ? path_from("/etc", line + strlen("include ")) : NULL;

        if (included && depth > 0)
            read_loader_settings(included, depth - 1, folders);
        else if (line[0] == '/')
            add_folder(folders, line);
    }
}

void libraries_system_folders(struct strv *folders)
{
    static const char *const last[] = {"/lib64", "/usr/lib64", "/lib", "/usr/lib"};

    read_loader_settings("/etc/ld.so.conf", 2, folders);
    for (int i = 0; i < COUNT_OF(last); i++)
        add_folder(folders, last[i]);
}

char *libraries_search(const struct strv *folders, const char *name)
{
    for (int i = 0; i < folders->count; i++) {
        char *path = path_from(folders->items[i], name);

        if (access(path, F_OK) == 0)
            return path;
        free(path);
    }
    return NULL;
}

static const char *const glibc_libraries[] = {
    "libc.so.6",    "libm.so.6",      "libdl.so.2",  "libpthread.so.0", "librt.so.1",
    "libutil.so.1", "libresolv.so.2", "libanl.so.1", "libmvec.so.1",    NULL,
};

bool library_is_glibc(const char *name)
{
    for (const char *const *known = glibc_libraries; *known; known++)
        if (strcmp(name, *known) == 0)
            return true;
    return starts_with(name, "ld-linux") || starts_with(name, "ld64.so");
}

const char *libraries_own_loader(void)
{
    Dl_info found;

    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return dladdr((void *)getauxval(AT_BASE), &found) ? found.dli_fname : "";
}

void libraries_of_glibc(const char *libc, struct strv *paths)
{
    CLEANUP_FREE char *folder = path_folder(libc);

    for (const char *const *name = glibc_libraries; *name; name++)
        strv_take(paths, path_from(folder, *name));
}

void libraries_own_glibc(struct strv *paths)
{
    Dl_info found = {.dli_fname = "/"};

    dladdr(gnu_get_libc_version(), &found); /* that text lies in libc */
    strv_add(paths, libraries_own_loader());
    libraries_of_glibc(found.dli_fname, paths);
}

static void add_unseen(struct strv *paths, const char *file, const struct strv *folders,
                       struct strv *seen)
{
    CLEANUP(elf_links_clear) struct elf_links links = {0};

    elf_read_links(file, &links);
    for (int i = 0; i < links.needed.count; i++) {
        const char *name = links.needed.items[i];
        char *found =
            strv_has(seen, name) || library_is_glibc(name) ? NULL : libraries_search(folders, name);

        if (found) {
            strv_add(seen, name);
            add_unseen(paths, found, folders, seen);
            strv_take(paths, found);
        }
    }
}

void libraries_add_needed(struct strv *paths, const char *file, const struct strv *folders)
{
    CLEANUP(strv_clear) struct strv seen = {0};

    add_unseen(paths, file, folders, &seen);
}

/* The forms are "NAME => PATH (ADDRESS)", "PATH (ADDRESS)" and "NAME => not found". */
void libraries_read_listed(const char *line, struct strv *found, struct strv *missing)
{
    const char *arrow = strstr(line, " => "), *address = strrchr(line, '(');
    const char *path = arrow ? arrow + strlen(" => ") : line + 1;

    if (line[0] != '\t')
        return;
    if (arrow && starts_with(path, "not found")) {
        CLEANUP_FREE char *name = xstrndup(line + 1, (size_t)(arrow - line) - 1);

        strv_add_once(missing, name);
    } else if (address && address > path && (arrow || strchr(path, '/'))) {
        strv_take(found, xstrndup(path, (size_t)(address - path) - 1));
    }
}

/* The descriptor stays open, or the next library would have this one's name. */
void *library_open_bytes(const void *bytes, size_t size)
{
    int fd = memfd_create("library", MFD_CLOEXEC);
    char path[32];

    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return write(fd, bytes, size) < 0 ? NULL : dlopen(path, RTLD_NOW);
}
