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

void cluster_dir_init(struct cluster_dir *home, const char *name, const char *runtime_dir)
{
    /* Not TMPDIR or XDG_RUNTIME_DIR: they differ between a user's logins, or go when one ends. */
    home->name = name;
    home->folder = runtime_dir && *runtime_dir ? xstrdup(runtime_dir)
                                               : xasprintf("/tmp/muster-clusters-%u", geteuid());
    home->socket_path = xasprintf("%s/%s.sock", home->folder, name);
    home->log_path = xasprintf("%s/%s.log", home->folder, name);
}

void cluster_dir_clear(struct cluster_dir *home)
{
    free(home->folder);
    free(home->socket_path);
    free(home->log_path);
}

static int make_folder(const char *folder, struct error *err)
{
    struct stat status;

    if ((mkdir(folder, S_IRWXU) < 0 && errno != EEXIST) || lstat(folder, &status) < 0)
        return fail(err, "cannot create %s: %s; set MUSTER_RUNTIME_DIR to another folder", folder,
                    strerror(errno));
    if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() ||
        status.st_mode & (S_IRWXG | S_IRWXO))
        return fail(err,
                    "%s is not a folder that only you can enter; set MUSTER_RUNTIME_DIR to a "
                    "new one",
                    folder);
    return 0;
}

/* A cluster that is stopping removes its log, perhaps between our open and our lock. */
static int lock_log(const struct cluster_dir *home, struct error *err)
{
    for (;;) {
        int fd = open(home->log_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR);
        struct stat status;

        if (fd < 0)
            return fail(err, "cannot write %s: %s", home->log_path, strerror(errno));
        if (flock(fd, LOCK_EX | LOCK_NB) < 0 || fstat(fd, &status) < 0) {
            int cause = errno;

            close(fd);
            if (cause != EWOULDBLOCK)
                return fail(err, "cannot lock %s: %s", home->log_path, strerror(cause));
            return fail(err, "cluster %s is already running; see: muster --cluster %s --status",
                        home->name, home->name);
        }
        if (status.st_nlink > 0)
            return fd;
        close(fd);
    }
}

int cluster_dir_lock(const struct cluster_dir *home, int *log, int *listener, struct error *err)
{
    if (make_folder(home->folder, err) < 0 || (*log = lock_log(home, err)) < 0)
        return -1;
    unlink(home->socket_path); /* whoever left it no longer holds the lock */
    *listener = socket_listen(home->socket_path);
    if (*listener >= 0)
        return 0;
    error_set(err, "cannot listen on %s: %s", home->socket_path, strerror(errno));
    cluster_dir_remove(home);
    close(*log);
    return -1;
}

void cluster_dir_remove(const struct cluster_dir *home)
{
    unlink(home->socket_path);
    unlink(home->log_path);
}

int cluster_dir_connect(const struct cluster_dir *home, struct error *err)
{
    int fd = socket_connect(home->socket_path);

    if (fd >= 0)
        return fd;
    if (errno == ENOENT)
        return fail(err, "cluster %s is not running; start it with: muster --cluster %s --start",
                    home->name, home->name);
    if (errno == ECONNREFUSED)
        return fail(err,
                    "cluster %s is not running: it died, and left its log in %s; start it with: "
                    "muster --cluster %s --start",
                    home->name, home->log_path, home->name);
    return fail(err, "cannot reach cluster %s at %s: %s", home->name, home->socket_path,
                strerror(errno));
}
