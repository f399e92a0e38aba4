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

#include "ship/archive/ignore.h"
#include "transport/bootstrap/image.h"
#include "util/alloc.h"
#include "util/os/landlock.h"
#include "util/os/libraries.h"
#include "util/os/namespace.h"
#include "util/os/old_glibc.h"
#include "util/path.h"

/* The new root is put together on this directory, which nothing here needs. */
#define STAGE "/sys"

/* A host sees no secrets, and changes nothing that would later run or decide on the head. */
static const struct {
    const char *name;
    bool is_secret;
} guarded_names[] = {{".env", true}, {".env.local", true}, {".envrc", true},    {".netrc", true},
                     {".ssh", true}, {".git", false},      {IGNORE_FILE, false}};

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

/* The user's rules may be too long for an argument. This lists the guarded names that they protect,
 * as a file or, with a slash, as a directory. */
static void list_protected(const char *rules, struct strv *names)
{
    CLEANUP(ignore_clear) struct ignore_rules ignored = {0};

    ignore_add(&ignored, rules);
    for (int i = 0; i < COUNT_OF(guarded_names); i++) {
        const char *name = guarded_names[i].name;

        if (ignore_protects(&ignored, name, false))
            strv_add(names, name);
        if (ignore_protects(&ignored, name, true))
            strv_take(names, xasprintf("%s/", name));
    }
}

/* The file type of `name` in the directory if that is to be protected, or else 0. */
static mode_t type_to_protect(const char *directory, const char *name, const struct strv *protected)
{
    CLEANUP_FREE char *path = path_from(directory, name), *as_folder = xasprintf("%s/", name);
    struct stat status;

    if (lstat(path, &status) < 0 || S_ISLNK(status.st_mode) ||
        !strv_has(protected, S_ISDIR(status.st_mode) ? as_folder : name))
        return 0;
    return status.st_mode & S_IFMT;
}

static int protect_names(const char *directory, const struct strv *protected)
{
    if (mkdir(STAGE "/.empty", 0555) < 0 || mknod(STAGE "/.nothing", S_IFREG | 0444, 0) < 0)
        return -1;
    for (int i = 0; i < COUNT_OF(guarded_names); i++) {
        CLEANUP_FREE char *path = path_from(directory, guarded_names[i].name);
        mode_t type = type_to_protect(directory, guarded_names[i].name, protected);
        const char *empty = S_ISDIR(type) ? STAGE "/.empty" : STAGE "/.nothing";

        if (type && show(guarded_names[i].is_secret ? empty : path, path, true) < 0)
            return -1;
    }
    return 0;
}

/* Landlock cannot leave anything out of a directory that it allows. */
static void refuse_secrets(const char *directory, const struct strv *protected)
{
    for (int i = 0; i < COUNT_OF(guarded_names); i++) {
        const char *name = guarded_names[i].name;

        if (!guarded_names[i].is_secret || !type_to_protect(directory, name, protected))
            continue;
        dprintf(STDERR_FILENO,
                "%s cannot be hidden from the hosts, as this machine has no user namespaces; move "
                "it, or let it in with the line '!%s' in " IGNORE_FILE,
                name, name);
        _exit(1);
    }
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

static int enter_own_root(const char *directory, const struct strv *protected,
                          const struct strv *needed)
{
    if (mount("muster", STAGE, "tmpfs", MS_NOSUID, "mode=755") < 0 || write_account() < 0 ||
        show("/dev/null", "/dev/null", true) < 0)
        return -1;
    for (int i = 0; i < needed->count; i++)
        if (show(needed->items[i], needed->items[i], true) < 0)
            return -1;
    if (show(directory, directory, false) < 0 || protect_names(directory, protected) < 0 ||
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

_Noreturn void sftp_main(const char *directory, char *const *protected_names)
{
    const char *server = find_server();
    struct strv needed = {0}, protected = {0};
    sigset_t none;

    strv_add_vector(&protected, protected_names);
    if (server == NULL)
        give_up("OpenSSH's sftp-server is missing on this machine; install openssh-sftp-server");
    char *env[] = {list_needed(server, &needed), NULL};
    bool has_root = namespace_enter();

    if (has_root && enter_own_root(directory, &protected, &needed) < 0)
        give_up("cannot confine sftp-server to the directory");
    if (!has_root)
        refuse_secrets(directory, &protected);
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

/* Another thread may have held a lock when we forked, so this makes only system calls. */
static _Noreturn void exec_server(char *const *argv, int socket, int errors)
{
    static const char failure[] = "muster cannot start itself to serve the directory";

    dup2(socket, STDIN_FILENO);
    dup2(socket, STDOUT_FILENO);
    dup2(errors < 0 ? open("/dev/null", O_WRONLY) : errors, STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    setsid(); /* Ctrl-C must not end it while ranks still save their state */
    execv(OWN_PROGRAM, argv);
    (void)!write(STDERR_FILENO, failure, sizeof failure - 1);
    _exit(1);
}

void sftp_start(const char *directory, const char *rules, int socket, int errors)
{
    CLEANUP(strv_clear) struct strv argv = {0};

    strv_add_vector(&argv, (char *[]){"muster", SFTP_OPTION, (char *)directory, NULL});
    list_protected(rules, &argv);
    pid_t pid = fork();

    if (pid == 0 && fork() == 0)
        exec_server(argv.items, socket, errors);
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
