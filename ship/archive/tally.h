/* Counts the files that a mirror would send, and says what is largest if they are too many. A
 * zeroed tally is empty. */
#ifndef MUSTER_SHIP_ARCHIVE_TALLY_H
#define MUSTER_SHIP_ARCHIVE_TALLY_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/stat.h>

struct tally_item {
    char *name;
    long long bytes;
    int files;
};

struct file_tally {
    struct tally_item all;
    struct tally_item *items;
    int count;
};

/* Counts a file under the first `size` bytes of `name`. Files of one name must come in a row. */
void tally_add(struct file_tally *self, const char *name, size_t size, const struct stat *status);
bool tally_exceeds(const struct file_tally *self, long long limit);

/* Whether so many files are counted that counting on would only delay the refusal. */
bool tally_is_enough(const struct file_tally *self);

char *tally_refusal(struct file_tally *self, const char *directory, long long limit);
void tally_clear(struct file_tally *self);

#endif
