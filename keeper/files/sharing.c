#include "keeper/files/sharing.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "keeper/files/cache.h"
#include "ship/archive/digest.h"
#include "util/alloc.h"

/* A follower's link tells the leader of it, and keeps the file until the last one has left. */
bool sharing_join(struct sharing *self, const char *folder, const char *subject)
{
    CLEANUP_FREE char *path =
        xasprintf("%s/" DRAFT_STEM "%.32s", folder, digest_of(subject, strlen(subject)).text);
    uint64_t random;

    if (mknod(path, S_IFREG | S_IRUSR | S_IWUSR, 0) == 0) {
        self->path = xstrdup(path);
    } else if (errno == EEXIST && getentropy(&random, sizeof random) == 0) {
        self->path = xasprintf("%s.%016" PRIx64, path, random);
        self->is_follower = link(path, self->path) == 0;
    }
    return self->is_follower;
}

void sharing_leave(struct sharing *self)
{
    if (self->fd > 0)
        close(self->fd);
    if (self->path)
        unlink(self->path);
    free(self->path);
    *self = (struct sharing){0};
}

/* NFS shows another host's changes only to a file that is opened after them. */
static void open_once(struct sharing *self, int flags)
{
    if (!self->has_begun && self->path)
        self->fd = open(self->path, flags | O_NOFOLLOW | O_CLOEXEC);
    self->has_begun = true;
}

void sharing_write(struct sharing *self, struct bytes piece)
{
    struct stat status;

    if (self->is_follower)
        return;
    open_once(self, O_WRONLY);
    if (self->fd <= 0)
        return;
    if (fstat(self->fd, &status) < 0 || status.st_nlink < 2 ||
        write(self->fd, piece.start, piece.size) != (ssize_t)piece.size) {
        (void)!ftruncate(self->fd, 0); /* a full disk has its room back */
        sharing_leave(self);
    }
}

size_t sharing_read(struct sharing *self, char *bytes, size_t size)
{
    open_once(self, O_RDONLY);
    ssize_t got = self->fd > 0 ? read(self->fd, bytes, size) : 0;

    return got > 0 ? (size_t)got : 0;
}
