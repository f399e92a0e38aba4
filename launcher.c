/* One binary plays every role: this picks the daemon, a client, or a client with its own HNP. */
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/attach.h"
#include "client/client.h"
#include "client/inspect.h"
#include "client/prompt.h"
#include "client/recovery.h"
#include "client/singleton.h"
#include "client/status.h"
#include "client/top.h"
#include "daemon/daemon.h"
#include "hnp/server/server.h"
#include "hnp/server/standing.h"
#include "ship/mirror/sftp.h"
#include "transport/connect/askpass.h"
#include "transport/local/socket.h"
#include "util/alloc.h"
#include "util/os/open_files.h"
#include "util/os/resource_limits.h"
#include "util/status.h"
#include "util/version.h"

static int refuse(const struct error *err)
{
    complain("%s", err->text);
    return STATUS_REFUSED;
}

/* A closed stdio descriptor must not be reused for a socket. Opened read-only, it still fails
 * writes. */
static void prepare_process(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
            _exit(STATUS_HOST_LOST);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    open_files_raise();
}

static struct event_base *open_loop(void)
{
    struct event_base *base = event_base_new();

    if (base == NULL) {
        complain("cannot open an event loop: %m");
        exit(STATUS_HOST_LOST);
    }
    return base;
}

static int run_directly(const struct options *options, struct background *background)
{
    struct event_base *base = open_loop();
    struct server *server = server_create(base, options, NULL);
    struct wire *ends[2];

    wire_open_pair(base, ends);
    server_adopt(server, ends[0], options);
    int status = client_run(base, ends[1], options, NULL, background);

    server_run(server);
    server_free(server);
    event_base_free(base);
    return status;
}

static int check_size(const struct message *submit, struct error *err)
{
    struct frame frame;

    free(message_to_frame(submit, 0, &frame));
    if (frame_check_size(&frame, err) == 0)
        return 0;
    return fail(err,
                "the command line and the files that it names make %s, which a cluster cannot "
                "be sent; shorten them, or save them as UTF-8",
                err->text);
}

static int run_client(int fd, const struct options *options, const struct message *submit,
                      struct background *background)
{
    struct event_base *base = open_loop();
    int status = client_run(base, wire_open(base, fd, fd, NULL, NULL), options, submit, background);

    event_base_free(base);
    return status;
}

static int run_on_cluster(const struct options *options, const struct invocation *invocation,
                          const struct cluster_dir *dir, struct background *background)
{
    bool starts = options->mode == MODE_START;
    struct error err;
    int fd = starts ? standing_start(options, dir, &err) : cluster_dir_connect(dir, &err);

    if (fd < 0)
        return refuse(&err);
    struct message submit = {
        .type = MSG_SUBMIT,
        .submit = {muster_release, .argv = invocation->argv, invocation->env, invocation->cwd,
                   invocation->files, invocation->limits, invocation->rows, invocation->columns,
                   invocation->can_ask},
    };
    if (!starts && check_size(&submit, &err) < 0)
        return refuse(&err);
    return run_client(fd, options, starts ? NULL : &submit, background);
}

static int ask_hnp(const struct options *options, const struct invocation *invocation,
                   struct background *background)
{
    struct cluster_dir dir;

    if (options->cluster == NULL)
        return options->mode == MODE_STATUS ? client_show_status(NULL, options, &invocation->argv)
                                            : run_directly(options, background);
    cluster_dir_init(&dir, options->cluster, env_get(&invocation->env, "MUSTER_RUNTIME_DIR"));
    int status = options->mode == MODE_STATUS
                     ? client_show_status(&dir, options, &invocation->argv)
                     : run_on_cluster(options, invocation, &dir, background);
    cluster_dir_clear(&dir);
    return status;
}

static int run_detached(const struct options *options, const struct invocation *invocation)
{
    struct background background;
    struct error err;

    if (background_begin(&background, options, &err) < 0)
        return refuse(&err);
    int status = ask_hnp(options, invocation, &background);

    background_end(&background, status);
    return status;
}

static int inspect(const struct options *options, const char *keeper)
{
    struct event_base *base = open_loop();
    int status = client_inspect(base, options, keeper);

    event_base_free(base);
    return status;
}

/* For --fetch, and for --cancel of a run whose HNP is gone: a new HNP logs in to the run's hosts.
 */
static int recover(const struct options *options)
{
    struct recovery recovery;
    struct error err;
    int status =
        recovery_begin(&recovery, options, &err) < 0
            ? refuse(&err)
            : recovery_end(&recovery, run_directly(&recovery.options, &recovery.background));

    recovery_clear(&recovery);
    return status;
}

static int cancel(const struct options *options)
{
    int status = client_cancel(options->run.target);

    return status == CANCEL_NEEDS_LOGIN ? recover(options) : status;
}

static int help(const struct options *options)
{
    struct error err;

    return options_print_help(stdout, options->help_topic, &err) < 0 ? refuse(&err) : 0;
}

static int act(const struct options *options, const struct invocation *invocation)
{
    switch (options->mode) {
    case MODE_HELP:
        return help(options);
    case MODE_VERSION:
        options_print_version(stdout);
        return 0;
    case MODE_ATTACH:
        return client_attach(options->run.target);
    case MODE_CANCEL:
        return cancel(options);
    case MODE_FETCH:
        return recover(options);
    case MODE_TOP:
        return client_top(options);
    case MODE_STACKS:
    case MODE_DEBUG:
        return inspect(options, NULL);
    default:
        if (invocation->is_from_rank || options->run.target)
            return inspect(options, invocation->is_from_rank ? getenv(KEEPER_VARIABLE) : NULL);
        return options->run.detaches ? run_detached(options, invocation)
                                     : ask_hnp(options, invocation, NULL);
    }
}

static void describe_terminal(struct invocation *invocation)
{
    struct winsize size;

    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0) {
        invocation->rows = size.ws_row ? size.ws_row : 24;
        invocation->columns = size.ws_col ? size.ws_col : 80;
    }
    invocation->can_ask = prompt_is_possible();
}

/* Its value is spelled so that a rank's plain muster, at the same path, is not taken for it. */
static bool is_ranks_command(void)
{
    const char *command = getenv(COMMAND_VARIABLE);

    return command && getenv(KEEPER_VARIABLE) && strcmp(command, program_invocation_name) == 0;
}

static int command_line_main(char *const *arguments, const struct singleton *singleton)
{
    struct invocation invocation = {.cwd = get_current_dir_name(),
                                    .is_from_rank = is_ranks_command()};
    struct options *options = NULL;
    struct error err;

    if (invocation.cwd == NULL)
        error_set(&err, "cannot tell the current directory: %m; cd to one that exists");
    resource_limits_list(&invocation.limits);
    prepare_process();
    describe_terminal(&invocation);
    strv_add_vector(&invocation.argv, arguments);
    strv_add_vector(&invocation.env, environ);
    if (invocation.cwd)
        options = options_parse(&invocation, &err);
    if (options && singleton)
        options_serve_singleton(options, singleton->job);
    int status = options ? act(options, &invocation) : refuse(&err);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == 0) {
        if (errno != EPIPE)
            complain("cannot write to stdout: %m");
        status = STATUS_FAILED;
    }
    options_free(options);
    invocation_clear(&invocation);
    return status;
}

static int singleton_main(char **argv)
{
    struct singleton singleton;
    CLEANUP(strv_clear) struct strv arguments = {0};
    struct error err;
    unsetenv("MUSTER_CLUSTER"); /* the singleton runs on this machine, which a cluster may lack */
    int status = singleton_prepare(&singleton, argv, &arguments, &err) < 0
                     ? refuse(&err)
                     : command_line_main(arguments.items, &singleton);
    singleton_finish(&singleton, status);
    return status;
}

int main(int argc, char **argv)
{
    /* Otherwise malloc gives each buffer of output back, and every page is faulted in anew. */
    mallopt(M_MMAP_THRESHOLD, 2 << 20);
    mallopt(M_TRIM_THRESHOLD, 8 << 20);
    if (argc > 1 && strcmp(argv[1], "--daemon") == 0)
        return daemon_main(argv[2]);
    if (askpass_is_wanted(argc, argv))
        return askpass_main(argv[1]);
    if (argc == 5 && strcmp(argv[1], STAND_IN_OPTION) == 0)
        return stand_in_main(argv[2], argv[3], argv[4]);
    if (argc > 2 && strcmp(argv[1], SFTP_OPTION) == 0)
        sftp_main(argv[2], argv + 3);
    if (singleton_is_caller(argc, argv))
        return singleton_main(argv);
    return command_line_main(argv + (argc > 0), NULL);
}
