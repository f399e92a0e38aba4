#include "hnp/launch/soft.h"

#include <limits.h>

#include "util/alloc.h"

static bool mark_triplet(const char *text, int most, bool *allowed)
{
    CLEANUP(strv_clear) struct strv parts = {0};
    int numbers[3] = {0, 0, 1};

    strv_split(&parts, text, ": ");
    bool valid = parts.count >= 1 && parts.count <= 3;
    for (int i = 0; valid && i < parts.count; i++)
        valid = parse_int(parts.items[i], -INT_MAX, INT_MAX, &numbers[i]);
    long long first = numbers[0], last = numbers[parts.count > 1], step = numbers[2];
    valid = valid && step != 0 && (last - first) * step >= 0;
    for (int size = 1; valid && size <= most; size++)
        allowed[size] |= (size - first) % step == 0 && (size - first) * (size - last) <= 0;
    return valid;
}

int soft_parse(const char *text, int most, struct ints *sizes, struct error *err)
{
    CLEANUP_FREE bool *allowed = xcalloc((size_t)most + 1, sizeof *allowed);
    CLEANUP(strv_clear) struct strv triplets = {0};
    bool valid = true;

    strv_split(&triplets, text, ",");
    for (int i = 0; valid && i < triplets.count; i++)
        valid = mark_triplet(triplets.items[i], most, allowed);
    for (int size = 1; valid && size <= most; size++)
        if (allowed[size])
            *APPEND(sizes->items, sizes->count) = size;
    if (!valid)
        return fail(err, "soft=%s is not a list of N, FIRST:LAST or FIRST:LAST:STEP", text);
    return sizes->count ? 0 : fail(err, "soft=%s allows no size from 1 to %d", text, most);
}
