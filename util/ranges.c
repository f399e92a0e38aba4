#include "util/ranges.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"
#include "util/limits.h"

#define DIGITS "0123456789"

enum {
    MOST_DIGITS = 9, /* so that a number and its successor fit an int */
};

struct range {
    int first, last;
    int width; /* digits in the first number as written, zeros included */
};

static int compare_ints(const void *one, const void *other)
{
    return (*(const int *)one > *(const int *)other) - (*(const int *)one < *(const int *)other);
}

void ints_clear(struct ints *numbers)
{
    free(numbers->items);
    *numbers = (struct ints){0};
}

void ints_make_set(struct ints *numbers)
{
    int kept = 0;

    if (numbers->count > 1)
        qsort(numbers->items, (size_t)numbers->count, sizeof(int), compare_ints);
    for (int i = 0; i < numbers->count; i++)
        if (kept == 0 || numbers->items[i] != numbers->items[kept - 1])
            numbers->items[kept++] = numbers->items[i];
    numbers->count = kept;
}

bool ints_set_has(const struct ints *set, int number)
{
    return set->count &&
           bsearch(&number, set->items, (size_t)set->count, sizeof(int), compare_ints);
}

char *ranges_format(const int *numbers, int count)
{
    struct text text;
    FILE *out = text_open(&text);

    for (int i = 0; i < count; i++) {
        int start = i;

        while (i + 1 < count && numbers[i + 1] == numbers[i] + 1)
            i++;
        fprintf(out, "%s%d", start ? "," : "", numbers[start]);
        if (i > start)
            fprintf(out, "-%d", numbers[i]);
    }
    return text_close(&text);
}

/* Returns how many digits it read: none if there are too many. */
static int read_number(const char **cursor, int *number)
{
    size_t digits = strspn(*cursor, DIGITS);

    if (digits == 0 || digits > MOST_DIGITS)
        return 0;
    *number = (int)strtol(*cursor, NULL, 10);
    *cursor += digits;
    return (int)digits;
}

/* Reads "N" or "N-M". */
static bool read_range(const char **cursor, struct range *range)
{
    range->width = read_number(cursor, &range->first);
    if (range->width == 0)
        return false;
    range->last = range->first;
    if (**cursor != '-')
        return true;
    ++*cursor;
    return read_number(cursor, &range->last) && range->last >= range->first;
}

int ranges_parse(const char *text, int bound, struct ints *numbers, struct error *err)
{
    const char *cursor = text;
    int total = 0;

    do {
        struct range range;

        if (!read_range(&cursor, &range) || (*cursor && *cursor != ','))
            return fail(err, "'%.80s' is not a list of numbers such as 0-3,8", text);
        if (range.last >= bound)
            return fail(err, "%d in '%.80s' is too high; the highest is %d", range.last, text,
                        bound - 1);
        total += range.last - range.first + 1;
        if (total > bound && total > LIMIT_CPUS)
            return fail(err, "'%.80s' repeats too many numbers", text);
        for (int number = range.first; number <= range.last; number++)
            *APPEND(numbers->items, numbers->count) = number;
    } while (*cursor++);
    return 0;
}

/* Where the number starts in which two names differ first. */
static size_t differing_number(const char *one, const char *other)
{
    size_t at = 0;

    while (one[at] && one[at] == other[at])
        at++;
    while (at > 0 && isdigit((unsigned char)one[at - 1]))
        at--;
    return at;
}

/* Whether both names have a number at `at`, and are the same before and after it. */
static bool same_but_for_number(const char *one, const char *other, size_t at)
{
    int number;

    if (strncmp(one, other, at) != 0)
        return false;
    one += at;
    other += at;
    return read_number(&one, &number) && read_number(&other, &number) && strcmp(one, other) == 0;
}

/* Prints the numbers at `at` in the names as the inside of a pair of brackets. */
static void print_numbers(FILE *out, char *const *names, int count, size_t at)
{
    for (int i = 0; i < count; i++) {
        const char *cursor = names[i] + at;
        int first = 0, start = i;
        int width = read_number(&cursor, &first);

        for (; i + 1 < count; i++) {
            char next[16];
            int size = snprintf(next, sizeof next, "%0*d", width, first + i + 1 - start);

            if (strspn(names[i + 1] + at, DIGITS) != (size_t)size ||
                strncmp(names[i + 1] + at, next, (size_t)size) != 0)
                break;
        }
        fprintf(out, "%s%0*d", start ? "," : "", width, first);
        if (i > start)
            fprintf(out, "-%0*d", width, first + i - start);
    }
}

char *hostnames_fold(char *const *names, int count)
{
    struct text text;
    FILE *out = text_open(&text);

    for (int i = 0, size; i < count; i += size) {
        const char *name = names[i];
        size_t at = i + 1 < count ? differing_number(name, names[i + 1]) : 0;

        size = 1;
        while (i + size < count && same_but_for_number(name, names[i + size], at))
            size++;
        fputs(i ? "," : "", out);
        if (size == 1) {
            fputs(name, out);
            continue;
        }
        fprintf(out, "%.*s[", (int)at, name);
        print_numbers(out, names + i, size, at);
        fprintf(out, "]%s", name + at + strspn(name + at, DIGITS));
    }
    return text_close(&text);
}

/* Checks the pattern at `*cursor` and steps to the comma or the end that follows it. Returns how
 * many names it stands for, or some number above LIMIT_HOSTS; -1 if it is malformed. */
static long long count_names(const char **cursor)
{
    long long names = 1;

    while (*(*cursor += strcspn(*cursor, "[],")) == '[') {
        long long choices = 0;

        do {
            struct range range;

            ++*cursor;
            if (!read_range(cursor, &range))
                return -1;
            if (choices <= LIMIT_HOSTS)
                choices += range.last - range.first + 1;
        } while (**cursor == ',');
        if (**cursor != ']')
            return -1;
        ++*cursor;
        if (names <= LIMIT_HOSTS)
            names *= choices;
    }
    return **cursor == ']' ? -1 : names;
}

/* Completes the first `size` bytes of `name` in every way that a checked pattern allows. */
static bool expand_pattern(const char *pattern, char name[LIMIT_HOST_NAME + 1], size_t size,
                           struct strv *names)
{
    size_t plain = strcspn(pattern, "[,");

    if (size + plain > LIMIT_HOST_NAME)
        return false;
    memcpy(name + size, pattern, plain);
    size += plain;
    pattern += plain;
    if (*pattern != '[') {
        strv_take(names, xstrndup(name, size));
        return true;
    }
    const char *rest = strchr(pattern, ']') + 1;
    for (struct range range; ++pattern < rest && read_range(&pattern, &range);) {
        for (int number = range.first; number <= range.last; number++) {
            int digits =
                snprintf(name + size, LIMIT_HOST_NAME + 1 - size, "%0*d", range.width, number);

            if (!expand_pattern(rest, name, size + (size_t)digits, names))
                return false;
        }
    }
    return true;
}

int hostnames_expand(const char *text, struct strv *names, struct error *err)
{
    const char *cursor = text;

    do {
        const char *pattern = cursor;
        long long count = count_names(&cursor);
        char name[LIMIT_HOST_NAME + 1] = "";

        if (count < 0)
            return fail(err, "'%.80s' has a bad range; write it like n[01-16,20]", pattern);
        if (count + names->count > LIMIT_HOSTS)
            return fail(err, "'%.80s' makes more than %d hosts, the limit", pattern, LIMIT_HOSTS);
        if (cursor > pattern && !expand_pattern(pattern, name, 0, names))
            return fail(err, "'%.80s...' is too long for a host name; the limit is %d bytes",
                        pattern, LIMIT_HOST_NAME);
    } while (*cursor++);
    return 0;
}
