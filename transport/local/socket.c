#include "transport/local/socket.h"

#include <errno.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/file.h"

#define STATUS_PREFIX "@muster-status.%u."

/* Closes `fd` unless `ok`, keeping errno. */
static int keep_if(int fd, bool ok)
{
    int cause = errno;

    if (ok || fd < 0)
        return fd;
    close(fd);
    errno = cause;
    return -1;
}

static struct ucred peer_of(int fd)
{
    struct ucred peer = {.uid = (uid_t)-1};

    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    return peer;
}

static bool is_same_user(int fd)
{
    uid_t user = peer_of(fd).uid;

    errno = EACCES;
    return user == geteuid();
}

int socket_peer_pid(int fd)
{
    return peer_of(fd).pid;
}

static int open_at(const char *address, bool is_listener)
{
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    size_t size = strlen(address);

    if (size >= sizeof name.sun_path) {
        errno = ENAMETOOLONG;
        return -1;
    }
    memcpy(name.sun_path, address, size);
    if (address[0] == '@')
        name.sun_path[0] = '\0';
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    socklen_t length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + size);
    if (fd < 0)
        return -1;
    if (is_listener)
        return keep_if(fd, bind(fd, (struct sockaddr *)&name, length) == 0 &&
                               listen(fd, SOMAXCONN) == 0);
    return keep_if(fd, connect(fd, (struct sockaddr *)&name, length) == 0 && is_same_user(fd));
}

int socket_listen(const char *address)
{
    return open_at(address, true);
}

int socket_connect(const char *address)
{
    return open_at(address, false);
}

int socket_accept(int listener)
{
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);

    return keep_if(fd, fd >= 0 && is_same_user(fd));
}

int socket_listen_privately(const char *purpose, char **address)
{
    unsigned salt = 0; /* so that nobody can take the name first */

    if (getrandom(&salt, sizeof salt, 0) < 0)
        return -1;
    *address = xasprintf("@muster-%s.%u.%d.%08x", purpose, geteuid(), getpid(), salt);
    int fd = socket_listen(*address);
    if (fd < 0)
        free(*address);
    return fd;
}

int socket_listen_for_status(void)
{
    char *address;
    int fd = socket_listen_privately("status", &address);

    if (fd >= 0)
        free(address);
    return fd;
}

int socket_find_status(struct strv *addresses)
{
    struct strv lines = {0};
    char prefix[64];

    if (!file_read_pieces(&lines, '\n', "/proc/net/unix"))
        return -1;
    snprintf(prefix, sizeof prefix, STATUS_PREFIX, geteuid());
    for (int i = 0; i < lines.count; i++)
        if (strstr(lines.items[i], prefix))
            strv_add_once(addresses, strstr(lines.items[i], prefix));
    strv_clear(&lines);
    return 0;
}

int socket_status_pid(const char *address)
{
    return (int)strtol(strchr(strchr(address, '.') + 1, '.') + 1, NULL, 10);
}
