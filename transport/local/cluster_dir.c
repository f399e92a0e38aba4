#include "transport/local/cluster_dir.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "transport/local/socket.h"
#include "util/alloc.h"
#include "util/path.h"

void cluster_dir_init(struct cluster_dir *dir, const char *name, const char *runtime_dir)
{
    /* Not TMPDIR or XDG_RUNTIME_DIR: they differ between a user's logins, or go when one ends. */
    dir->name = name;
    dir->folder = runtime_dir && *runtime_dir ? xstrdup(runtime_dir)
                                              : xasprintf("/tmp/muster-clusters-%u", geteuid());
    dir->socket_path = xasprintf("%s/%s.sock", dir->folder, name);
    dir->log_path = xasprintf("%s/%s.log", dir->folder, name);
}

void cluster_dir_clear(struct cluster_dir *dir)
{
    free(dir->folder);
    free(dir->socket_path);
    free(dir->log_path);
}

static int make_folder(const char *folder, struct error *err)
{
    if (path_make_private(folder, false) == 0)
        return 0;
    if (errno != EPERM)
        return fail(err, "cannot create %s: %m; set MUSTER_RUNTIME_DIR to another folder", folder);
    return fail(err,
                "%s is not a folder that only you can enter; set MUSTER_RUNTIME_DIR to a new one",
                folder);
}

/* A cluster that is stopping removes its log, perhaps between our open and our lock. */
static int lock_log(const struct cluster_dir *dir, struct error *err)
{
    for (;;) {
        int fd = open(dir->log_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR);
        struct stat status;

        if (fd < 0)
            return fail(err, "cannot write %s: %s", dir->log_path, strerror(errno));
        if (flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &status) < 0) {
            int cause = errno;

            close(fd);
            if (cause != EWOULDBLOCK)
                return fail(err, "cannot lock %s: %s", dir->log_path, strerror(cause));
            return fail(err, "cluster %s is already running; see: muster --cluster %s --status",
                        dir->name, dir->name);
        }
        if (status.st_nlink > 0)
            return fd;
        close(fd);
    }
}

int cluster_dir_lock(const struct cluster_dir *dir, int *log, int *listener, struct error *err)
{
    if (make_folder(dir->folder, err) < 0 || (*log = lock_log(dir, err)) < 0)
        return -1;
    unlink(dir->socket_path); /* whoever left it no longer holds the lock */
    *listener = socket_listen(dir->socket_path);
    if (*listener >= 0)
        return 0;
    error_set(err, "cannot listen on %s: %s", dir->socket_path, strerror(errno));
    cluster_dir_remove(dir);
    close(*log);
    return -1;
}

void cluster_dir_remove(const struct cluster_dir *dir)
{
    unlink(dir->socket_path);
    unlink(dir->log_path);
}

int cluster_dir_connect(const struct cluster_dir *dir, struct error *err)
{
    int fd = socket_connect(dir->socket_path);

    if (fd >= 0)
        return fd;
    if (errno == ENOENT)
        return fail(err, "cluster %s is not running; start it with: muster --cluster %s --start",
                    dir->name, dir->name);
    if (errno == ECONNREFUSED)
        return fail(err,
                    "cluster %s is not running: it died, and left its log in %s; start it with: "
                    "muster --cluster %s --start",
                    dir->name, dir->log_path, dir->name);
    return fail(err, "cannot reach cluster %s at %s: %m", dir->name, dir->socket_path);
}
