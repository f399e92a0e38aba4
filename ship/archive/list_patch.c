#include "ship/archive/list_patch.h"

#include <stdlib.h>
#include <string.h>

#include "ship/archive/packer.h"
#include "util/alloc.h"

enum {
    ENTRIES_IN_A_PART = 97, /* on average */
    REFERENCE = '='         /* in place of an entry's type; the part's number follows */
};

/* Each moves `rest` past what it returns. A damaged end counts as one more. */
static struct bytes take_text(struct bytes *rest)
{
    const char *end = rest->size ? memchr(rest->start, '\0', rest->size) : NULL;
    struct bytes text = {rest->start, end ? (size_t)(end + 1 - rest->start) : rest->size};

    *rest = (struct bytes){rest->start + text.size, rest->size - text.size};
    return text;
}

static struct bytes take_entry(struct bytes *rest, bool *ends_part)
{
    const char *start = take_text(rest).start;
    struct bytes path = take_text(rest);

    take_text(rest);
    *ends_part = hash_bytes(path.start, path.size) % ENTRIES_IN_A_PART == 0;
    return (struct bytes){start, (size_t)(rest->start - start)};
}

static struct bytes take_part(struct bytes *rest)
{
    const char *start = rest->start;

    for (bool is_over = false; rest->size && !is_over;)
        take_entry(rest, &is_over);
    return (struct bytes){start, (size_t)(rest->start - start)};
}

struct bytes list_sums(struct bytes earlier)
{
    struct short_digest *sums = NULL;
    int count = 0;

    while (earlier.size) {
        struct bytes part = take_part(&earlier);

        *APPEND(sums, count) = short_digest_of(part.start, part.size);
    }
    return (struct bytes){(char *)sums, (size_t)count * sizeof *sums};
}

/* Most parts follow the one before them, so the search begins at `from`. Returns -1 for none. */
static long find_part(struct bytes sums, struct bytes part, long from)
{
    struct short_digest sum = short_digest_of(part.start, part.size);
    long count = (long)(sums.size / sizeof sum);

    for (long i = from; i < from + count; i++)
        if (memcmp(sums.start + (size_t)(i % count) * sizeof sum, &sum, sizeof sum) == 0)
            return i % count;
    return -1;
}

struct bytes list_patch(struct bytes packed, struct bytes sums)
{
    struct bytes list = unpack_bytes(packed);
    struct text text;
    long last = -1;

    text_open(&text);
    for (struct bytes rest = list; rest.size;) {
        struct bytes part = take_part(&rest);

        if ((last = find_part(sums, part, last + 1)) < 0)
            fwrite(part.start, 1, part.size, text.file);
        else
            fprintf(text.file, "%c%ld%c%c%c", REFERENCE, last, 0, 0, 0);
    }
    CLEANUP_FREE char *patch = text_close(&text);

    free((char *)list.start);
    return pack_bytes((struct bytes){patch, text.size});
}

static bool expand(FILE *out, struct bytes patch, struct bytes earlier)
{
    CLEANUP_FREE struct bytes *parts = NULL;
    int count = 0;

    while (earlier.size)
        *APPEND(parts, count) = take_part(&earlier);
    while (patch.size) {
        struct bytes entry = take_entry(&patch, &(bool){false});

        if (entry.start[0] == REFERENCE) {
            long number = entry.start[entry.size - 1] ? -1 : strtol(entry.start + 1, NULL, 10);

            if (number < 0 || number >= count)
                return false;
            entry = parts[number];
        }
        fwrite(entry.start, 1, entry.size, out);
    }
    return true;
}

struct bytes list_unpack(struct bytes patch, struct bytes earlier)
{
    struct bytes plain = unpack_bytes(patch);
    struct text text;

    if (plain.start == NULL || earlier.size == 0)
        return plain;
    bool is_valid = expand(text_open(&text), plain, earlier);

    text_close(&text);
    free((char *)plain.start);
    if (is_valid)
        return (struct bytes){text.bytes, text.size};
    free(text.bytes);
    return (struct bytes){0};
}
