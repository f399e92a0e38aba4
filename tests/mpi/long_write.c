/* Writes 1 MiB to a FIFO in one call, and prints the result. SIGUSR1 has a handler. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void on_signal(int number)
{
    (void)number;
}

int main(int argc, char **argv)
{
    static unsigned char bytes[1 << 20];
    int fd = open(argv[argc - 1], O_RDWR);

    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = i % 251;
    signal(SIGUSR1, on_signal);
    dprintf(1, "writing\n");
    dprintf(1, "wrote %zd\n", write(fd, bytes, sizeof bytes));
}
