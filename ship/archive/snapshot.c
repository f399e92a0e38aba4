#include "ship/archive/snapshot.h"

#include <stdlib.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/path.h"

static int compare_newest_first(const void *one, const void *other)
{
    long long a = (*(struct file_entry *const *)one)->stamp.ctime.tv_sec;
    long long b = (*(struct file_entry *const *)other)->stamp.ctime.tv_sec;

    return (a < b) - (a > b);
}

/* Appends the entry's content, and returns whether that is the content that the entry describes. */
static bool copy_content(const struct file_entry *entry, int to)
{
    struct error ignored;
    int from = entry_open(entry, &ignored);
    off_t done = 0;

    if (from < 0)
        return false;
    while (done < entry->size && sendfile(to, from, &done, (size_t)(entry->size - done)) > 0)
        continue;
    return entry_close(entry, from, &ignored) == 0 && done == entry->size;
}

static void copy_files(struct file_entry **files, int count, int to, long long limit)
{
    long long size = 0;

    qsort(files, (size_t)count, sizeof(struct file_entry *), compare_newest_first);
    for (int i = 0; i < count; i++) {
        if (size + files[i]->size > limit || lseek(to, size, SEEK_SET) < 0 ||
            !copy_content(files[i], to))
            continue;
        files[i]->copy_fd = to;
        files[i]->copy_offset = size;
        size += files[i]->size;
    }
}

void snapshot_take(struct snapshot *self, struct manifest *const *manifests, int count,
                   long long limit)
{
    CLEANUP_FREE struct file_entry **files = NULL;
    int file_count = 0;

    for (int i = 0; i < count; i++)
        for (int at = 0; at < manifests[i]->count; at++)
            if (manifests[i]->entries[at].size)
                *APPEND(files, file_count) = &manifests[i]->entries[at];
    self->fd = file_count ? path_open_scratch(path_temporary_folder()) : -1;
    if (self->fd > 0)
        copy_files(files, file_count, self->fd, limit);
}

void snapshot_clear(struct snapshot *self)
{
    if (self->fd > 0)
        close(self->fd);
    self->fd = 0;
}
