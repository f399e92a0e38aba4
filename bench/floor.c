/* floor COMMAND HOST...: the least it can cost to run a command on every host over ssh, which is
 * one bare login each, all at once. It is for the test cluster only: libssh2's check of host keys,
 * which it relies on, is not a safe one. */
/* The successor of libssh2_session_callback_set() came only in 1.11.1. */
#define LIBSSH2_DISABLE_DEPRECATION

#include <err.h>
#include <errno.h>
#include <libssh2.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

struct login {
    const char *host, *user, *command;
    LIBSSH2_KNOWNHOSTS *known_hosts;
    pthread_t thread;
    const char *problem; /* NULL after success */
};

/* sshd leaves Nagle's algorithm on until the exec: each ACK delayed here would cost 40 ms. */
static ssize_t receive_and_ack(int fd, void *buffer, size_t size, int flags, void **unused)
{
    ssize_t got = recv(fd, buffer, size, flags);

    (void)unused;
    if (got < 0)
        return -errno;
    setsockopt(fd, IPPROTO_TCP, TCP_QUICKACK, &(int){1}, sizeof(int));
    return got;
}

static int dial(const char *host)
{
    struct addrinfo *address, hints = {.ai_socktype = SOCK_STREAM};

    if (getaddrinfo(host, "22", &hints, &address) != 0)
        return -1;
    int fd = socket(address->ai_family, address->ai_socktype, address->ai_protocol);
    int result = connect(fd, address->ai_addr, address->ai_addrlen);
    freeaddrinfo(address);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return result == 0 ? fd : -1;
}

static bool is_known(const struct login *login, LIBSSH2_SESSION *session)
{
    int form = LIBSSH2_KNOWNHOST_TYPE_PLAIN | LIBSSH2_KNOWNHOST_KEYENC_RAW;
    size_t size;
    const char *key = libssh2_session_hostkey(session, &size, NULL);

    return key != NULL && libssh2_knownhost_check(login->known_hosts, login->host, key, size, form,
                                                  NULL) == LIBSSH2_KNOWNHOST_CHECK_MATCH;
}

static const char *log_in(const struct login *login, LIBSSH2_SESSION *session)
{
    int fd = dial(login->host);

    if (fd < 0 || session == NULL)
        return "cannot connect";
    libssh2_session_callback_set(session, LIBSSH2_CALLBACK_RECV, (void *)receive_and_ack);
    libssh2_session_method_pref(session, LIBSSH2_METHOD_KEX, "curve25519-sha256");
    libssh2_session_method_pref(session, LIBSSH2_METHOD_HOSTKEY, "ssh-ed25519");
    if (libssh2_session_handshake(session, fd) != 0)
        return "the handshake failed";
    if (!is_known(login, session))
        return "its key is not in known_hosts";
    if (libssh2_userauth_publickey_fromfile(session, login->user, ".ssh/id_ed25519.pub",
                                            ".ssh/id_ed25519", "") != 0)
        return "authentication failed";
    return NULL;
}

static const char *execute(LIBSSH2_SESSION *session, const char *command)
{
    LIBSSH2_CHANNEL *channel = libssh2_channel_open_session(session);
    char buffer[32768], *fatal_signal = NULL;
    ssize_t got;

    if (channel == NULL)
        return "cannot open a channel";
    libssh2_channel_handle_extended_data2(channel, LIBSSH2_CHANNEL_EXTENDED_DATA_MERGE);
    if (libssh2_channel_exec(channel, command) != 0 || libssh2_channel_send_eof(channel) != 0)
        return "cannot start the command";
    while ((got = libssh2_channel_read(channel, buffer, sizeof buffer)) > 0)
        fwrite(buffer, 1, (size_t)got, stdout);
    if (got < 0 || libssh2_channel_wait_closed(channel) != 0)
        return "the connection was lost";
    /* A command that a signal killed has exit status 0. */
    libssh2_channel_get_exit_signal(channel, &fatal_signal, NULL, NULL, NULL, NULL, NULL);
    return fatal_signal || libssh2_channel_get_exit_status(channel) ? "the command failed" : NULL;
}

/* Sessions and sockets are left for exit() to release, which is the cheapest way. */
static void *visit(void *argument)
{
    struct login *login = argument;
    LIBSSH2_SESSION *session = libssh2_session_init();

    login->problem = log_in(login, session);
    if (login->problem == NULL)
        login->problem = execute(session, login->command);
    return NULL;
}

static LIBSSH2_KNOWNHOSTS *read_known_hosts(void)
{
    LIBSSH2_SESSION *owner = libssh2_session_init();
    LIBSSH2_KNOWNHOSTS *known = owner ? libssh2_knownhost_init(owner) : NULL;

    if (known == NULL ||
        libssh2_knownhost_readfile(known, ".ssh/known_hosts", LIBSSH2_KNOWNHOST_FILE_OPENSSH) < 0)
        errx(1, "cannot read ~/.ssh/known_hosts");
    return known;
}

int main(int argc, char **argv)
{
    const char *home = getenv("HOME"), *user = getenv("USER");

    if (argc < 3)
        errx(2, "usage: floor COMMAND HOST...");
    if (home == NULL || user == NULL || chdir(home) != 0 || libssh2_init(0) != 0)
        errx(1, "cannot start: it needs HOME and USER");

    struct login common = {.user = user, .command = argv[1], .known_hosts = read_known_hosts()};
    int count = argc - 2, status = 0;
    struct login logins[count];

    for (int i = 0; i < count; i++) {
        logins[i] = common;
        logins[i].host = argv[i + 2];
        if (pthread_create(&logins[i].thread, NULL, visit, &logins[i]) != 0)
            errx(1, "cannot start a thread");
    }
    for (int i = 0; i < count; i++) {
        pthread_join(logins[i].thread, NULL);
        if (logins[i].problem != NULL) {
            warnx("%s: %s", logins[i].host, logins[i].problem);
            status = 1;
        }
    }
    return status;
}
