#include "client/detached_input.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/record.h"
#include "util/alloc.h"
#include "util/limits.h"

enum {
    FIRST_BYTE_MS = 1000, /* ssh sends it one round trip after the command has started */
    QUIET_MS = 2000,
    PIECE_BYTES = 64 << 10,
};

/* Whether stdin is sshd's pipe, which sshd closes when the command returns, even with data still to
 * come. sshd makes the command a session leader, so this compares with the leader's stdin. */
static bool is_logins_pipe(const struct stat *input)
{
    char path[32];
    struct stat leaders;

    snprintf(path, sizeof path, "/proc/%d/fd/0", getsid(0));
    return getenv("SSH_CONNECTION") && stat(path, &leaders) == 0 &&
           leaders.st_dev == input->st_dev && leaders.st_ino == input->st_ino;
}

static bool is_readable_within(int ms)
{
    return poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, ms) != 0;
}

static int copy_input(FILE *copy, struct error *err)
{
    char piece[PIECE_BYTES];
    bool has_complained = false;

    for (long long total = 0; total <= LIMIT_LOGIN_INPUT;) {
        if (!is_readable_within(has_complained ? -1 : QUIET_MS)) {
            complain(
                "waiting for the end of stdin, which a detached run could not read later; at a "
                "terminal press Ctrl-D, or use ssh -n");
            has_complained = true;
            continue;
        }
        ssize_t size = read(STDIN_FILENO, piece, sizeof piece);

        if (size < 0)
            return fail(err, "cannot read stdin: %m");
        if (fwrite(piece, 1, (size_t)size, copy) < (size_t)size || fflush(copy) != 0)
            return fail(err, "cannot store stdin for the detached run: %m; set XDG_STATE_HOME to "
                             "another place");
        if (size == 0)
            return 0;
        total += size;
    }
    return fail(err,
                "--detach stores at most %d MiB of a login's stdin; copy the input to this "
                "machine, and redirect stdin from that file",
                LIMIT_LOGIN_INPUT >> 20);
}

/* A broken ssh connection also ends stdin. Unlike a real end of input, it closes stdout and
 * stderr. */
static int check_login(struct error *err)
{
    struct pollfd outputs[] = {{.fd = STDOUT_FILENO}, {.fd = STDERR_FILENO}};

    return poll(outputs, 2, 0) > 0 ? fail(err, "the login was lost before the end of stdin") : 0;
}

static int store_input(struct error *err)
{
    int fd = record_open_scratch(err);

    if (fd < 0)
        return -1;
    FILE *copy = must_have(fdopen(fd, "w"));
    int result = copy_input(copy, err) < 0 ? -1 : check_login(err);

    dup2(fd, STDIN_FILENO);
    fclose(copy);
    lseek(STDIN_FILENO, 0, SEEK_SET);
    return result;
}

int detached_input_prepare(const struct run_spec *spec, struct error *err)
{
    struct stat input = {0};

    fstat(STDIN_FILENO, &input);
    bool is_pipe = S_ISFIFO(input.st_mode);
    bool ends_with_login = S_ISSOCK(input.st_mode) || (is_pipe && is_logins_pipe(&input));

    if (S_ISREG(input.st_mode) || (is_pipe && !ends_with_login))
        return 0;
    if (ends_with_login && spec->stdin_rank != STDIN_NONE) {
        if (is_readable_within(FIRST_BYTE_MS))
            return store_input(err);
        complain("nothing has come on stdin, so the detached run gets none; --stdin none saves "
                 "this wait");
    }
    int empty = open("/dev/null", O_RDONLY);

    dup2(empty, STDIN_FILENO);
    close(empty);
    return 0;
}
