#include "keeper/stdio/journal.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/statvfs.h>
#include <sys/uio.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/limits.h"
#include "util/path.h"

enum {
    KEPT_BYTES = 16 << 20, /* more than the windows hold, and the head has yet to put on its disk */
    SPARED_BYTES = 256 << 20, /* of the disk, for the job's own files */
    APPEND_FLAGS = O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC
};

/* Big-endian. */
struct journal_heading {
    uint32_t serial, job, rank, size;
};

static char *old_path(const struct journal *self)
{
    return xasprintf("%s.old", self->path);
}

static void open_file(struct journal *self, const char *path, int flags)
{
    self->fd = open(path, flags, 0600);
    self->size = self->fd < 0 ? 0 : lseek(self->fd, 0, SEEK_END);
    self->sent = 0;
}

static void close_file(struct journal *self)
{
    if (self->fd >= 0)
        close(self->fd);
}

void journal_create(struct journal *self, const char *folder, const char *name)
{
    *self = (struct journal){.path = path_from(folder, name)};
    open_file(self, self->path, APPEND_FLAGS);
}

void journal_replay(struct journal *self, const char *folder, const char *name)
{
    *self = (struct journal){.path = path_from(folder, name), .is_in_old = true, .is_stuck = true};
    CLEANUP_FREE char *old = old_path(self);

    open_file(self, old, O_RDONLY | O_CLOEXEC);
}

void journal_close(struct journal *self)
{
    if (self->path)
        close_file(self);
    free(self->path);
    *self = (struct journal){0};
}

bool journal_has_unsent(const struct journal *self)
{
    return self->sent < self->size || self->is_in_old;
}

bool journal_has_room(const struct journal *self)
{
    return self->path && !self->is_stuck && self->size < LIMIT_SPOOL_BYTES;
}

static void begin_new_file(struct journal *self)
{
    CLEANUP_FREE char *old = old_path(self);

    close_file(self);
    rename(self->path, old);
    open_file(self, self->path, APPEND_FLAGS);
}

static bool spares_disk(const struct journal *self)
{
    struct statvfs disk;

    return self->size < KEPT_BYTES || fstatvfs(self->fd, &disk) < 0 ||
           disk.f_bavail * disk.f_frsize > SPARED_BYTES;
}

/* An entry that leaves too little of the disk is still kept, so that the journal has no gap. */
bool journal_append(struct journal *self, const struct packet *packet)
{
    struct journal_heading heading = {htonl(packet->value), htonl((uint32_t)packet->job),
                                      htonl((uint32_t)packet->rank),
                                      htonl((uint32_t)packet->data.size)};
    struct iovec parts[] = {{&heading, sizeof heading},
                            {(char *)packet->data.start, packet->data.size}};
    ssize_t size = (ssize_t)(sizeof heading + packet->data.size);

    if (self->path == NULL)
        return false;
    if (self->size >= KEPT_BYTES && !journal_has_unsent(self))
        begin_new_file(self);
    bool is_written = self->size < LIMIT_SPOOL_BYTES + KEPT_BYTES &&
                      pwritev(self->fd, parts, COUNT_OF(parts), self->size) == size;

    if (is_written)
        self->size += size;
    else
        (void)!ftruncate(self->fd, self->size);
    self->is_stuck = !is_written || !spares_disk(self);
    return is_written;
}

void journal_sync(const struct journal *self)
{
    if (journal_has_unsent(self))
        fsync(self->fd);
}

/* A crash may have cut the last entry short, or have left zeroes in its place. */
bool journal_peek(struct journal *self, struct packet *packet)
{
    struct journal_heading heading;

    if (self->sent < self->size &&
        pread(self->fd, &heading, sizeof heading, self->sent) == sizeof heading) {
        *packet = (struct packet){PACKET_DATA, .value = ntohl(heading.serial),
                                  .job = (int)ntohl(heading.job), .rank = (int)ntohl(heading.rank),
                                  .data.size = ntohl(heading.size)};
        if (packet->job > 0 && packet->data.size < LIMIT_FRAME_BYTES / 2 &&
            self->sent + (off_t)(sizeof heading + packet->data.size) <= self->size)
            return true;
    }
    self->sent = self->size;
    if (!self->is_in_old)
        return false;
    self->is_in_old = false;
    close_file(self);
    open_file(self, self->path, O_RDONLY | O_CLOEXEC);
    return journal_peek(self, packet);
}

char *journal_read(const struct journal *self, size_t size)
{
    char *bytes = xmalloc(size);

    if (pread(self->fd, bytes, size, self->sent + (off_t)sizeof(struct journal_heading)) ==
        (ssize_t)size)
        return bytes;
    free(bytes);
    return NULL;
}

void journal_pass(struct journal *self, size_t size)
{
    self->sent += (off_t)(sizeof(struct journal_heading) + size);
}
