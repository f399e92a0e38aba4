#include "keeper/files/request.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/limits.h"

enum {
    BYTES_A_STEP = 16 << 20,
    BYTES_LIKE_AN_OPEN = 32 << 10,
    MOST_GROWTH = 16 /* a base that is shorter by more than this factor saves too little */
};

struct base {
    char *name;       /* the entry's path */
    int index;        /* and its number */
    const char *path; /* the table's */
    long long size;   /* of the file that is wanted */
};

void request_add(struct file_request *self, const struct file_entry *entry, int index, int count)
{
    if (self->answer == NULL) {
        self->bits = bitmap_size(count);
        self->filled = self->size = 2 * self->bits;
        self->answer = xcalloc(self->size, 1);
        /* The host's own files stay within reach of this when a copy is shown in their place. */
        self->bases.root = open("/", O_PATH | O_CLOEXEC);
    }
    bitmap_add(self->answer, index);
    self->bytes += entry->flags & FILE_IS_SPARSE ? 0 : entry->size;
}

static long long usable_size(const struct file_request *self, const char *path,
                             const struct file_entry *entry)
{
    struct stat status;
    bool is_file =
        path && fstatat(self->bases.root, path, &status, 0) == 0 && S_ISREG(status.st_mode);

    return is_file && status.st_size >= entry->size / MOST_GROWTH ? status.st_size : 0;
}

void request_add_base(struct file_request *self, const struct file_entry *entry, int index,
                      const char *earlier)
{
    if (entry->size == 0 || self->size + block_sums_size(entry->size) > LIMIT_FRAME_BYTES / 2)
        return;
    const char *own = entry->target[0] ? entry->target + 1 : entry->path;
    long long earlier_size = usable_size(self, earlier, entry),
              own_size = earlier_size == entry->size ? 0 : usable_size(self, own, entry);

    if (earlier_size == 0 && own_size == 0)
        return;
    char *path = xstrdup(own_size == entry->size || earlier_size == 0 ? own : earlier);

    table_put(&self->bases.paths, entry->path, path);
    *APPEND(self->list, self->base_count) =
        (struct base){xstrdup(entry->path), index, path, entry->size};
    bitmap_add(self->answer + self->bits, index);
    self->size += block_sums_size(entry->size);
}

/* What cannot be read gets the sum of nothing, which no block has. Returns the bytes passed. */
static long long read_base(struct file_request *self, char *block, long long most)
{
    const struct base *base = &self->list[self->next];
    int fd = openat(self->bases.root, base->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    long long start = self->offset, step = block_size(base->size);

    for (; self->offset < MIN(base->size, start + most); self->offset += step) {
        ssize_t got = pread(fd, block, (size_t)MIN(step, base->size - self->offset), self->offset);
        struct short_digest sum = short_digest_of(block, (size_t)MAX(got, 0));

        memcpy(self->answer + self->filled, &sum, sizeof sum);
        self->filled += sizeof sum;
    }
    if (fd >= 0)
        close(fd);
    long long passed = self->offset - start;

    if (self->offset >= base->size) {
        self->next++;
        self->offset = 0;
    }
    return passed;
}

bool request_advance(struct file_request *self)
{
    if (self->next == self->base_count)
        return true;
    CLEANUP_FREE char *block = xmalloc(LARGEST_BLOCK);

    self->answer = xreallocarray(self->answer, self->size, 1);
    for (long long left = BYTES_A_STEP; left > 0 && self->next < self->base_count;)
        left -= read_base(self, block, left) + BYTES_LIKE_AN_OPEN;
    return self->next == self->base_count;
}

struct bytes request_answer(const struct file_request *self)
{
    return (struct bytes){self->answer, self->base_count ? self->size : self->bits};
}

bool request_spoiled_again(struct file_request *self)
{
    if (self->bases.spoiled.count == 0)
        return false;
    struct file_request again = {xcalloc(self->bits, 1), .bits = self->bits};

    for (int i = 0; i < self->base_count; i++)
        if (table_get(&self->bases.spoiled, self->list[i].name))
            bitmap_add(again.answer, self->list[i].index);
    request_clear(self);
    *self = again;
    return true;
}

void request_clear(struct file_request *self)
{
    if (self->bases.root > 0)
        close(self->bases.root);
    table_clear(&self->bases.paths, free);
    table_clear(&self->bases.spoiled, NULL);
    for (int i = 0; i < self->base_count; i++)
        free(self->list[i].name);
    free(self->list);
    free(self->answer);
    *self = (struct file_request){0};
}
