#include "keeper/os/terminal.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

int terminal_open(int *master, int *slave)
{
    *slave = -1;
    *master = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (*master < 0)
        return -1;
    if (unlockpt(*master) == 0 &&
        (*slave = open(ptsname(*master), O_RDWR | O_NOCTTY | O_CLOEXEC)) >= 0)
        return 0;
    close(*master);
    *master = -1;
    return -1;
}

void terminal_resize(int terminal, int rows, int columns)
{
    ioctl(terminal, TIOCSWINSZ, &(struct winsize){.ws_row = rows, .ws_col = columns});
}
