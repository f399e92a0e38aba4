/* Times round trips over one TCP connection, and prints the one-way microseconds of 8 bytes and the
 * MB/s of 1 MiB.   pingpong serve PORT | pingpong ADDRESS PORT */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static const struct {
    size_t bytes;
    int rounds;
} loads[] = {{1 << 20, 10}, {8, 3000}, {1 << 20, 60}}; /* the first warms up */

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

/* Returns the seconds that one message takes. */
static double exchange(int fd, int load, int sends_first)
{
    static char message[1 << 20];
    ssize_t size = (ssize_t)loads[load].bytes;
    double began = now();

    for (int i = 0; i < 2 * loads[load].rounds; i++)
        if ((i % 2 != sends_first ? send(fd, message, size, 0)
                                  : recv(fd, message, size, MSG_WAITALL)) != size)
            err(1, "the connection broke");
    return (now() - began) / (2 * loads[load].rounds);
}

static int serve(struct sockaddr_in address)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, 1) < 0)
        err(1, "cannot listen");
    return accept(fd, NULL, NULL);
}

static int dial(struct sockaddr_in address)
{
    usleep(200 * 1000); /* ssh's forwarding would accept before the server is there */
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        err(1, "cannot connect");
    return fd;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: pingpong serve|ADDRESS PORT");
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)strtol(argv[2], NULL, 10))};
    int is_client = inet_pton(AF_INET, argv[1], &address.sin_addr);
    int fd = is_client ? dial(address) : serve(address);

    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    exchange(fd, 0, is_client);
    double small = exchange(fd, 1, is_client), large = exchange(fd, 2, is_client);

    if (is_client)
        printf("%.1f %.1f\n", small * 1e6, (double)loads[2].bytes / large / 1e6);
    return 0;
}
