/* Numbers and host names written as ranges: "0-3,8" and "n[01-16,20],login".
 * The caller frees the strings returned. */
#ifndef MUSTER_UTIL_RANGES_H
#define MUSTER_UTIL_RANGES_H

#include "util/error.h"
#include "util/strv.h"

struct ints {
    int *items; /* grown with APPEND; the owner frees it */
    int count;
};

void ints_clear(struct ints *numbers);

/* A set is ascending, with no number twice. */
void ints_make_set(struct ints *numbers);
bool ints_set_has(const struct ints *set, int number);

/* Linux's list form, in the order given. */
char *ranges_format(const int *numbers, int count);

/* Appends the numbers of a list in that form, in the order written. All must be below `bound`. */
int ranges_parse(const char *text, int bound, struct ints *numbers, struct error *err);

/* Folds neighbours that differ only in a number, so that hostnames_expand() gives `names` back. */
char *hostnames_fold(char *const *names, int count);

/* Appends the names of a comma-separated list with ranges; refuses more than LIMIT_HOSTS. */
int hostnames_expand(const char *text, struct strv *names, struct error *err);

#endif
