#include "util/path.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "util/alloc.h"

enum {
    SECONDS_TO_LOCK = 60
};

char *path_from(const char *cwd, const char *path)
{
    if (path[0] == '/')
        return xstrdup(path);
    char *whole = xmalloc(strlen(cwd) + strlen(path) + 2);

    stpcpy(stpcpy(stpcpy(whole, strcmp(cwd, "/") == 0 ? "" : cwd), "/"), path);
    return whole;
}

const char *path_without_dot(const char *path)
{
    return starts_with(path, "./") ? path + 1 + strspn(path + 1, "/") : path;
}

char *path_plain(const char *cwd, const char *path)
{
    char *full = path_from(cwd, path), *plain = xcalloc(strlen(full) + 2, 1), *end = plain;

    for (char *rest = full, *part; (part = strsep(&rest, "/"));)
        if (strcmp(part, "..") == 0)
            *(end = end > plain ? strrchr(plain, '/') : plain) = '\0';
        else if (part[0] && strcmp(part, ".") != 0)
            end = stpcpy(stpcpy(end, "/"), part);
    free(full);
    return plain;
}

char *path_pattern_below(const char *folder, const char *pattern)
{
    struct text text;
    FILE *out = text_open(&text);

    for (const char *at = folder; *at; at++)
        fprintf(out, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
    fprintf(out, "/%s", pattern);
    return text_close(&text);
}

void path_split_search(struct strv *paths, const char *list, const char *cwd, const char *name)
{
    CLEANUP(strv_clear) struct strv folders = {0};

    strv_split(&folders, list, ":");
    for (int i = 0; i < folders.count; i++) {
        CLEANUP_FREE char *path =
            name ? path_from(folders.items[i], name) : xstrdup(folders.items[i]);

        strv_take(paths, path_from(cwd, path_without_dot(path)));
    }
}

char *path_folder(const char *path)
{
    const char *slash = strrchr(path, '/');

    return xstrndup(path, slash && slash > path ? (size_t)(slash - path) : 1);
}

int path_make_folders(const char *path, unsigned mode)
{
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return 0;
    if (errno != ENOENT || path[0] != '/')
        return -1;
    char *parent = path_folder(path);
    int result = path_make_folders(parent, mode);

    free(parent);
    return result < 0 || (mkdir(path, mode) < 0 && errno != EEXIST) ? -1 : 0;
}

int path_make_private(const char *path, bool may_chmod)
{
    struct stat status;

    if (path_make_folders(path, S_IRWXU) < 0 || lstat(path, &status) < 0)
        return -1;
    bool is_own = S_ISDIR(status.st_mode) && status.st_uid == geteuid();

    if (is_own && (status.st_mode & ACCESSPERMS) == S_IRWXU)
        return access(path, W_OK);
    errno = EPERM;
    return is_own && may_chmod ? chmod(path, S_IRWXU) : -1;
}

/* Only a folder's device is compared, as overlayfs gives files those of its layers. */
void remove_contents(const char *path)
{
    FTS *walk =
        fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR | FTS_XDEV, NULL);
    dev_t device = 0;

    for (FTSENT *at; walk && (at = fts_read(walk));) {
        const struct stat *status = at->fts_statp;

        if (at->fts_info != FTS_D) {
            if (at->fts_level != FTS_ROOTLEVEL)
                remove(at->fts_path);
            continue;
        }
        if (at->fts_level == FTS_ROOTLEVEL)
            device = status->st_dev;
        if (status->st_dev == device && (status->st_mode & S_IRWXU) != S_IRWXU)
            chmod(at->fts_path, status->st_mode | S_IRWXU);
    }
    if (walk)
        fts_close(walk);
}

void remove_tree(const char *path)
{
    remove_contents(path);
    remove(path);
}

const char *path_temporary_folder(void)
{
    const char *folder = getenv("TMPDIR");

    return folder && folder[0] == '/' ? folder : "/tmp";
}

int path_open_scratch(const char *folder)
{
    CLEANUP_FREE char *path = path_from(folder, ".muster.XXXXXX");
    int fd = mkostemp(path, O_CLOEXEC);

    if (fd >= 0)
        unlink(path);
    return fd;
}

int path_lock_folder(const char *path)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    if (fd >= 0)
        flock(fd, LOCK_SH);
    return fd;
}

void path_remove_abandoned(const char *folder, const char *pattern)
{
    CLEANUP_FREE char *whole = path_pattern_below(folder, pattern);
    CLEANUP(globfree) glob_t found = {0};
    struct stat status;

    glob(whole, GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        int fd = open(found.gl_pathv[i], O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

        if (fd >= 0 && fstat(fd, &status) == 0 && status.st_mtime < time(NULL) - SECONDS_TO_LOCK &&
            flock(fd, LOCK_EX | LOCK_NB) == 0)
            remove_tree(found.gl_pathv[i]);
        if (fd >= 0)
            close(fd);
    }
}
