#include "keeper/files/sshfs.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "keeper/files/rewrite.h"
#include "keeper/files/view.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/os/old_glibc.h"
#include "util/path.h"

#define FUSE_DEVICE "/dev/fuse"

/* With no cache, every rank sees at once what any other has written. */
#define OPTIONS                                                                                    \
    "passive,direct_io,sshfs_sync,no_readahead,dir_cache=no,entry_timeout=0,attr_timeout=0,"       \
    "negative_timeout=0,idmap=user"

#define LINKS_OPTION "no_contain_symlinks"

enum {
    DEVICE_FD = 3, /* in sshfs */
    POLL_MS = 5,
    MOST_POLLS = 12000
};

static char *find_program(const char *name)
{
    CLEANUP(strv_clear) struct strv paths = {0};

    path_split_search(&paths, getenv("PATH"), "/", name);
    path_split_search(&paths, "/usr/bin:/bin", "/", name);
    for (int i = 0; i < paths.count; i++)
        if (access(paths.items[i], X_OK) == 0)
            return xstrdup(paths.items[i]);
    return NULL;
}

char *sshfs_find(void)
{
    return find_program("sshfs");
}

int sshfs_check(struct local_run *run, struct error *err)
{
    CLEANUP_FREE char *helper = find_program("fusermount3");
    int fd = open(FUSE_DEVICE, O_RDWR | O_CLOEXEC);

    if (fd < 0)
        return fail(err,
                    "--mount needs FUSE, and " FUSE_DEVICE
                    " cannot be opened: %m; as root there, run '%s', "
                    "or use --sync",
                    errno == EACCES ? "chmod 666 " FUSE_DEVICE
                                    : "modprobe fuse' (a container needs '--device " FUSE_DEVICE);
    close(fd);
    if (!view_enter(run) && helper == NULL)
        return fail(err,
                    "--mount needs FUSE, and the host has neither fusermount3 nor user namespaces; "
                    "install the package fuse3 there, or use --sync");
    return 0;
}

/* In its own namespace the keeper may mount, but a program that it starts may not. So it mounts,
 * and hands sshfs the device. Returns that, or -1 if sshfs is to use fusermount3. */
static int mount_device(const struct local_run *run, const char *path)
{
    int fd = run->has_own_mounts ? open(FUSE_DEVICE, O_RDWR | O_CLOEXEC) : -1;
    CLEANUP_FREE char *options =
        xasprintf("fd=%d,rootmode=%o,user_id=%u,group_id=%u", fd, S_IFDIR, geteuid(), getegid());

    if (fd < 0 || mount("muster", path, "fuse.sshfs", MS_NOSUID | MS_NODEV, options) == 0)
        return fd;
    close(fd);
    return -1;
}

static _Noreturn void exec_sshfs(const struct strv *argv, const struct strv *env, int device,
                                 int errors)
{
    sigset_t none;

    dup2(MOUNT_FD, STDIN_FILENO);
    dup2(MOUNT_FD, STDOUT_FILENO);
    dup2(errors, STDERR_FILENO);
    if (device >= 0)
        dup2(device, DEVICE_FD);
    closefrom(DEVICE_FD + (device >= 0));
    setsid();
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    execve(argv->items[0], argv->items, env->items);
    dprintf(STDERR_FILENO, "cannot execute %s: %m", argv->items[0]);
    _exit(1);
}

/* sshfs becomes the daemon's child, so that the keeper does not take it for one of the ranks'. It
 * ends with its connection. */
static void start(const struct strv *argv, const struct strv *env, int device, int errors)
{
    prctl(PR_SET_CHILD_SUBREAPER, 0);
    pid_t pid = fork();

    if (pid == 0 && fork() == 0)
        exec_sshfs(argv, env, device, errors);
    if (pid == 0)
        _exit(0);
    if (pid > 0)
        waitpid(pid, NULL, 0);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

static int await_mount(const char *path, dev_t unmounted, int errors, struct error *err)
{
    struct pollfd ending = {errors, 0, 0};
    char said[400] = "";
    struct stat status;

    for (int i = 0; i < MOST_POLLS && poll(&ending, 1, i ? POLL_MS : 0) == 0; i++)
        if (stat(path, &status) == 0 && status.st_dev != unmounted)
            return 0;
    if (read(errors, said, sizeof said - 1) <= 0)
        return fail(err, "sshfs did not mount the directory; use --sync");
    return fail(err, "sshfs could not mount the directory: %s; use --sync",
                scrub_controls(said, ' ', ""));
}

/* Newer ones refuse to read a link that is absolute or has "..", and older ones refuse the option
 * that allows it. Such a link is resolved on this host, where the head's user has all rights
 * anyway. */
static bool contains_links(const char *program)
{
    CLEANUP_FREE char *wrapped = rewrite_wrapped_path(program);
    size_t size;
    char *bytes = file_map(access(wrapped, F_OK) == 0 ? wrapped : program, &size);
    bool has_option = bytes && memmem(bytes, size, LINKS_OPTION, strlen(LINKS_OPTION));

    if (bytes)
        munmap(bytes, size);
    return has_option;
}

int sshfs_mount(struct local_run *run, struct shipped_job shipped, const char *path,
                struct error *err)
{
    CLEANUP(strv_clear) struct strv argv = {0}, env = {0};
    CLEANUP_FREE char *own = sshfs_find();
    struct stat unmounted;
    int errors[2];

    if (own == NULL && shipped.offer == NULL)
        return fail(
            err, "--mount needs sshfs; install it there, or on this machine, which then sends it");
    if (mount_point_make(run_files_use_mount_points(run->files), path) < 0 ||
        stat(path, &unmounted) < 0 || pipe2(errors, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail(err, "cannot make %s: %m; check the node's TMPDIR", path);
    int device = mount_device(run, path);

    strv_add(&env, "PATH=/usr/bin:/bin");
    if (shipped.offer)
        relocation_tool(shipped, &argv, &env);
    else
        strv_add(&argv, own);
    if (contains_links(argv.items[0]))
        strv_add(&argv, "-o" LINKS_OPTION);
    strv_split(&argv, device < 0 ? "-o " OPTIONS ",auto_unmount :" : "-o " OPTIONS " :", " ");
    strv_take(&argv, device < 0 ? xstrdup(path) : xasprintf("/dev/fd/%d", DEVICE_FD));
    start(&argv, &env, device, errors[1]);
    close(errors[1]);
    if (device >= 0)
        close(device);
    int result = await_mount(path, unmounted.st_dev, errors[0], err);

    close(errors[0]);
    return result;
}

void sshfs_end(void)
{
    shutdown(MOUNT_FD, SHUT_RDWR);
}
