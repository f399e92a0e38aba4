#include "util/os/namespace.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

static bool write_setting(const char *path, const char *text)
{
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    bool is_written = fd >= 0 && write(fd, text, strlen(text)) > 0;

    if (fd >= 0)
        close(fd);
    return is_written;
}

static bool keep_id(const char *path, unsigned id)
{
    char line[48];

    snprintf(line, sizeof line, "%u %u 1", id, id);
    return write_setting(path, line);
}

static bool unshare_mounts(void)
{
    uid_t user = geteuid();
    gid_t group = getegid();

    if (unshare(CLONE_NEWNS | (user ? CLONE_NEWUSER : 0)) < 0)
        return false;
    if (user &&
        !(keep_id("/proc/self/uid_map", user) && write_setting("/proc/self/setgroups", "deny") &&
          keep_id("/proc/self/gid_map", group)))
        return false;
    return mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0;
}

/* A child tries first. Ubuntu lets a process into a user namespace and then denies it the rest,
 * and there is no way back. */
bool namespace_enter(void)
{
    int status = 1;
    pid_t pid = geteuid() ? fork() : -1;

    if (pid == 0)
        _exit(!unshare_mounts());
    if (pid > 0)
        waitpid(pid, &status, 0);
    return (geteuid() == 0 || status == 0) && unshare_mounts();
}

int namespace_bind(const char *from, const char *to)
{
    return mount(from, to, NULL, MS_BIND | MS_REC, NULL);
}

/* A user namespace may not drop the flags that the mount has. */
int namespace_make_read_only(const char *mount_point)
{
    struct statvfs system;

    if (statvfs(mount_point, &system) < 0)
        return -1;
    unsigned long kept = system.f_flag & (ST_NOSUID | ST_NODEV | ST_NOEXEC);

    return mount(NULL, mount_point, NULL, MS_REMOUNT | MS_BIND | MS_RDONLY | kept, NULL);
}

int namespace_change_root(const char *path)
{
    if (chdir(path) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
        return -1;
    return chdir("/");
}
