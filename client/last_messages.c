#include "client/last_messages.h"

#include <fcntl.h>
#include <paths.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/path.h"

enum {
    ROOM_BYTES = 64 << 10
};

void last_messages_reserve_room(struct last_messages *self)
{
    struct stat log;
    char *path = fstat(STDERR_FILENO, &log) == 0 && S_ISREG(log.st_mode)
                     ? realpath("/proc/self/fd/2", NULL)
                     : NULL;

    if (path == NULL)
        return;
    CLEANUP_FREE char *folder = path_folder(path);

    self->room = open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    if (self->room > 0)
        posix_fallocate(self->room, 0, ROOM_BYTES);
    free(path);
}

void last_messages_add(struct last_messages *self, struct bytes lines)
{
    CLEANUP_FREE char *all = xasprintf("%s%.*s", self->text, (int)lines.size, lines.start);
    const char *end = all + strlen(all), *start = all, *next;

    while (end - start >= (long)sizeof self->text && (next = strchr(start, '\n')) && next + 1 < end)
        start = next + 1;
    snprintf(self->text, sizeof self->text, "%s", start);
}

void last_messages_repeat(struct last_messages *self)
{
    static const char heading[] = "muster: stderr could not be written; the last messages were:";
    int terminal = open(_PATH_TTY, O_WRONLY | O_NONBLOCK | O_CLOEXEC);

    last_messages_clear(self);
    dprintf(STDERR_FILENO, "\n%s\n%s", heading, self->text);
    if (terminal >= 0) {
        dprintf(terminal, "%s\n%s", heading, self->text);
        close(terminal);
    }
}

void last_messages_clear(struct last_messages *self)
{
    if (self->room > 0)
        close(self->room);
    self->room = 0;
}
