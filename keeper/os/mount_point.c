#include "keeper/os/mount_point.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/path.h"
#include "util/strv.h"

#define MARK_STEM ".muster-mount."

enum {
    MOST_ATTEMPTS = 5
};

/* Returns the depth in the name of another run's mark, 0 for an empty directory, or -1 if the
 * directory has files of the host's own. */
static int read_marks(const char *path)
{
    DIR *folder = opendir(path);
    int depth = 0;

    for (struct dirent *entry; folder && depth >= 0 && (entry = readdir(folder));)
        if (starts_with(entry->d_name, MARK_STEM))
            depth = (int)strtol(entry->d_name + strlen(MARK_STEM), NULL, 10);
        else if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            depth = -1;
    if (folder)
        closedir(folder);
    return depth;
}

bool mount_point_has_files(const char *path)
{
    return read_marks(path) < 0;
}

char *mount_point_existing_part(const char *path)
{
    char *part = xstrdup(path);

    while (strcmp(part, "/") != 0 && access(part, F_OK) < 0) {
        char *folder = path_folder(part);

        free(part);
        part = folder;
    }
    return part;
}

char *mount_point_lacking_part(const char *path)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        char *part = xstrndup(path, (size_t)(slash - path));

        if (access(part, F_OK) < 0 || read_marks(part) > 0)
            return part;
        free(part);
    }
    return xstrdup(path);
}

/* Puts the mark in `folder`, which is or will be `path`. */
static int add_mark(struct mount_point *self, const char *folder, const char *path, int depth)
{
    CLEANUP_FREE char *mark = xasprintf("%s/" MARK_STEM "%d.XXXXXX", folder, depth);
    int fd = mkostemp(mark, O_CLOEXEC);

    if (fd < 0)
        return -1;
    close(fd);
    self->depth = depth;
    snprintf(self->mark, sizeof self->mark, "%s/%s", path, basename(mark));
    return 0;
}

/* Under another name first, so that no other run finds the directory without a mark. */
static int make_marked(struct mount_point *self, const char *path, const char *existing)
{
    const char *missing = path + strlen(existing) + (existing[1] != '\0');
    const char *below = strchrnul(missing, '/');
    CLEANUP_FREE char *draft = path_from(existing, MARK_STEM "1.XXXXXX"),
                      *top = xstrndup(path, (size_t)(below - path));
    int depth = 1;

    if (mkdtemp(draft) == NULL)
        return -1;
    CLEANUP_FREE char *folder = xasprintf("%s%s", draft, below);

    for (const char *slash = below; (slash = strchr(slash, '/')); slash++)
        depth++;
    if (path_make_folders(folder, S_IRWXU) == 0 && add_mark(self, folder, path, depth) == 0 &&
        rename(draft, top) == 0)
        return 0;
    int error = errno;

    self->mark[0] = '\0';
    remove_tree(draft);
    errno = error;
    return -1;
}

int mount_point_make(struct mount_point *self, const char *path)
{
    for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        CLEANUP_FREE char *existing = mount_point_existing_part(path);
        bool exists = strcmp(existing, path) == 0;
        int depth = exists ? read_marks(path) : 0;

        if (exists && depth <= 0 && access(path, F_OK) == 0)
            return 0;
        if ((exists ? add_mark(self, path, path, depth) : make_marked(self, path, existing)) == 0)
            return 0;
        if (errno != ENOENT && errno != ENOTEMPTY && errno != EEXIST) /* those are another run's */
            return -1;
    }
    return -1;
}

static bool is_mounted(const char *path)
{
    CLEANUP_FREE char *above = path_folder(path);
    struct stat folder, parent;

    if (stat(path, &folder) < 0)
        return errno != ENOENT;
    return stat(above, &parent) < 0 || folder.st_dev != parent.st_dev;
}

/* Outside a namespace, the mount is fusermount3's, and may have outlived sshfs. */
static void unmount(const char *path)
{
    char *argv[] = {"fusermount3", "-uzq", "--", (char *)path, NULL};
    pid_t pid;

    if (posix_spawnp(&pid, argv[0], NULL, NULL, argv, environ) == 0)
        waitpid(pid, NULL, 0);
}

void mount_point_remove(struct mount_point *self)
{
    if (self->mark[0] == '\0')
        return;
    CLEANUP_FREE char *path = path_folder(self->mark);

    if (is_mounted(path))
        unmount(path);
    if (is_mounted(path))
        return;
    unlink(self->mark);
    for (int i = 0; i < self->depth && rmdir(path) == 0; i++)
        *strrchr(path, '/') = '\0';
    self->mark[0] = '\0';
}
