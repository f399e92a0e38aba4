#include "ship/mirror/sftp.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "ship/mirror/ignore.h"
#include "util/alloc.h"
#include "util/os/landlock.h"
#include "util/os/libraries.h"
#include "util/os/namespace.h"
#include "util/os/old_glibc.h"
#include "util/path.h"

/* The new root is put together on this directory, which nothing here needs. */
#define STAGE "/sys"

static const char *find_server(void)
{
    static const char *const places[] = {
        "/usr/lib/openssh/sftp-server", "/usr/libexec/openssh/sftp-server",
        "/usr/lib/ssh/sftp-server", "/usr/libexec/ssh/sftp-server", "/usr/libexec/sftp-server"};

    for (int i = 0; i < COUNT_OF(places); i++)
        if (access(places[i], X_OK) == 0)
            return places[i];
    return NULL;
}

static _Noreturn void give_up(const char *what)
{
    dprintf(STDERR_FILENO, "%s: %m", what);
    _exit(1);
}

static int show(const char *from, const char *path, bool is_read_only)
{
    CLEANUP_FREE char *to = xasprintf(STAGE "%s", path), *folder = path_folder(to);
    struct stat status;

    if (stat(from, &status) < 0 ||
        path_make_folders(S_ISDIR(status.st_mode) ? to : folder, 0755) < 0 ||
        (access(to, F_OK) < 0 && mknod(to, S_IFREG | S_IRUSR, 0) < 0) ||
        namespace_bind(from, to) < 0)
        return -1;
    return is_read_only ? namespace_make_read_only(to) : 0;
}

/* A host sees no secrets, and changes nothing that would later run or decide on the head. */
static int protect_names(const char *directory, const char *rules)
{
    static const char *const names[] = {".env", ".ssh", ".git", IGNORE_FILE};
    CLEANUP(ignore_clear) struct ignore_rules ignored = {0};
    int result =
        mkdir(STAGE "/.empty", 0555) < 0 ? -1 : mknod(STAGE "/.nothing", S_IFREG | 0444, 0);

    ignore_add(&ignored, rules);
    for (int i = 0; result == 0 && i < COUNT_OF(names); i++) {
        CLEANUP_FREE char *path = path_from(directory, names[i]);
        bool is_secret = i < 2;
        struct stat status;

        if (lstat(path, &status) < 0 || S_ISLNK(status.st_mode) ||
            !ignore_protects(&ignored, names[i], S_ISDIR(status.st_mode)))
            continue;
        result = show(!is_secret                ? path
                      : S_ISDIR(status.st_mode) ? STAGE "/.empty"
                                                : STAGE "/.nothing",
                      path, true);
    }
    return result;
}

/* The server refuses to start for a user whom it cannot look up. */
static int write_account(void)
{
    FILE *file = mkdir(STAGE "/etc", 0755) == 0 ? fopen(STAGE "/etc/passwd", "we") : NULL;

    if (file == NULL)
        return -1;
    fprintf(file, "user:x:%u:%u::/:/\n", geteuid(), getegid());
    return fclose(file);
}

static int enter_own_root(const char *directory, const char *rules, const struct strv *needed)
{
    if (mount("muster", STAGE, "tmpfs", MS_NOSUID, "mode=755") < 0 || write_account() < 0 ||
        show("/dev/null", "/dev/null", true) < 0)
        return -1;
    for (int i = 0; i < needed->count; i++)
        if (show(needed->items[i], needed->items[i], true) < 0)
            return -1;
    if (show(directory, directory, false) < 0 || protect_names(directory, rules) < 0 ||
        namespace_make_read_only(STAGE) < 0)
        return -1;
    return namespace_change_root(STAGE);
}

static void allow(int ruleset, const char *path, uint64_t rights)
{
    struct landlock_path_rule rule = {rights, open(path, O_PATH | O_CLOEXEC)};

    syscall(LANDLOCK_ADD_RULE, ruleset, LANDLOCK_PATH_RULE, &rule, 0);
}

static int enter_landlock(const char *directory, const struct strv *needed)
{
    static const char *const accounts[] = {"/etc/passwd", "/etc/nsswitch.conf"};
    long version = syscall(LANDLOCK_CREATE_RULESET, NULL, 0, LANDLOCK_ASK_VERSION);
    uint64_t all = LANDLOCK_FIRST_RIGHTS | (version >= 2 ? LANDLOCK_REFER : 0) |
                   (version >= 3 ? LANDLOCK_TRUNCATE : 0);
    int ruleset = (int)syscall(LANDLOCK_CREATE_RULESET, &all, sizeof all, 0);

    if (ruleset < 0)
        return -1;
    allow(ruleset, directory, all);
    allow(ruleset, "/dev/null", LANDLOCK_READ_FILE | LANDLOCK_WRITE_FILE);
    for (int i = 0; i < COUNT_OF(accounts); i++)
        allow(ruleset, accounts[i], LANDLOCK_READ_FILE);
    for (int i = 0; i < needed->count; i++)
        allow(ruleset, needed->items[i], LANDLOCK_READ_FILE | LANDLOCK_EXECUTE);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    return (int)syscall(LANDLOCK_RESTRICT_SELF, ruleset, 0);
}

/* Lists the server with all that it loads, and returns the loader's search path for that. */
static char *list_needed(const char *server, struct strv *needed)
{
    CLEANUP(strv_clear) struct strv folders = {0};

    libraries_system_folders(&folders);
    libraries_add_needed(needed, server, &folders);
    libraries_own_glibc(needed);
    CLEANUP_FREE char *accounts = libraries_search(&folders, "libnss_files.so.2"),
                      *list = strv_join(&folders, ":");

    if (accounts)
        strv_add_once(needed, accounts);
    strv_add_once(needed, server);
    return xasprintf("LD_LIBRARY_PATH=%s", list);
}

static _Noreturn void serve(const char *directory, const char *rules)
{
    const char *server = find_server();
    struct strv needed = {0};
    sigset_t none;

    if (server == NULL)
        give_up("OpenSSH's sftp-server is missing on this machine; install openssh-sftp-server");
    char *env[] = {list_needed(server, &needed), NULL};
    bool has_root = namespace_enter();

    if (has_root && enter_own_root(directory, rules, &needed) < 0)
        give_up("cannot confine sftp-server to the directory");
    if (!has_root && enter_landlock(directory, &needed) < 0)
        give_up("sftp-server cannot be confined to the directory, as this machine has neither user "
                "namespaces nor Landlock");
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (chdir(directory) < 0)
        give_up(directory);
    /* The host has applied its umask. Landlock does not cover a path's mode or times. */
    execve(server,
           (char *[]){"sftp-server", "-u", "0", has_root ? NULL : "-P", "setstat,lsetstat", NULL},
           env);
    give_up(server);
}

void sftp_start(const char *directory, const char *rules, int socket, int errors)
{
    pid_t pid = fork();

    if (pid == 0 && fork() == 0) {
        errors = errors < 0 ? open("/dev/null", O_WRONLY) : errors;
        dup2(socket, STDIN_FILENO);
        dup2(socket, STDOUT_FILENO);
        dup2(errors, STDERR_FILENO);
        closefrom(STDERR_FILENO + 1);
        setsid(); /* Ctrl-C must not end it while ranks still save their state */
        serve(directory, rules);
    }
    if (pid == 0)
        _exit(0);
    if (pid > 0)
        waitpid(pid, NULL, 0);
}

int sftp_try(const char *directory, const char *rules, struct error *err)
{
    int nothing = open("/dev/null", O_RDWR | O_CLOEXEC), errors[2];
    char said[512] = "";

    if (nothing < 0 || pipe2(errors, O_CLOEXEC) < 0)
        return fail(err, "cannot open a descriptor: %m; raise ulimit -n");
    sftp_start(directory, rules, nothing, errors[1]);
    close(nothing);
    close(errors[1]);
    ssize_t size = read(errors[0], said, sizeof said - 1);

    close(errors[0]);
    return size > 0 ? fail(err, "--mount: %s; or use --sync", scrub_controls(said, ' ', "")) : 0;
}
