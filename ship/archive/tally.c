#include "ship/archive/tally.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "ship/archive/ignore.h"
#include "util/alloc.h"
#include "util/limits.h"
#include "util/strv.h"

enum {
    ITEMS_SHOWN = 5
};

void tally_add(struct file_tally *self, const char *name, size_t size, const struct stat *status)
{
    struct tally_item *item = self->count ? &self->items[self->count - 1] : NULL;
    long long bytes =
        S_ISREG(status->st_mode) ? MIN(status->st_size, status->st_blocks * S_BLKSIZE) : 0;

    if (item == NULL || strlen(item->name) != size || strncmp(item->name, name, size) != 0) {
        item = APPEND(self->items, self->count);
        item->name = xstrndup(name, size);
    }
    item->bytes += bytes;
    item->files++;
    self->all.bytes += bytes;
    self->all.files++;
}

bool tally_exceeds(const struct file_tally *self, long long limit)
{
    return self->all.bytes > limit || self->all.files > LIMIT_MIRROR_FILES;
}

bool tally_is_enough(const struct file_tally *self)
{
    return self->all.files > 2 * LIMIT_MIRROR_FILES;
}

static int compare_bytes(const void *one, const void *other)
{
    const struct tally_item *a = one, *b = other;

    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

static int compare_files(const void *one, const void *other)
{
    return ((const struct tally_item *)other)->files - ((const struct tally_item *)one)->files;
}

char *tally_refusal(struct file_tally *self, const char *directory, long long limit)
{
    bool has_too_many = self->all.files > LIMIT_MIRROR_FILES;
    struct text text;
    FILE *out = text_open(&text);

    qsort(self->items, (size_t)self->count, sizeof *self->items,
          has_too_many ? compare_files : compare_bytes);
    fprintf(out, "%s is too large to copy to the hosts: it has ", directory);
    if (has_too_many)
        fprintf(out, "more than the limit of %d files", LIMIT_MIRROR_FILES);
    else
        fprintf(out, "%.1f MiB, and the limit is %lld", (double)self->all.bytes / (1 << 20),
                limit >> 20);
    fputs(". The largest entries are:\n", out);
    for (const struct tally_item *at = self->items;
         at < self->items + MIN(self->count, ITEMS_SHOWN); at++)
        fprintf(out, "%12.1f MiB in %7d file%-1s  %s\n", (double)at->bytes / (1 << 20), at->files,
                plural(at->files), scrub_controls(at->name, '?', ""));
    fprintf(out,
            "List what the job does not need in " IGNORE_FILE ", %sshare the directory with "
            "--mount, or name one of the hosts' own with --wdir",
            has_too_many ? "" : "raise --sync-limit, ");
    return text_close(&text);
}

void tally_clear(struct file_tally *self)
{
    for (int i = 0; i < self->count; i++)
        free(self->items[i].name);
    free(self->items);
    *self = (struct file_tally){0};
}
