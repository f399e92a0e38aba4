/* A table from strings to pointers. A zeroed table is empty.
 * The table owns copies of the keys; the caller owns the values, which are never NULL. */
#ifndef MUSTER_UTIL_TABLE_H
#define MUSTER_UTIL_TABLE_H

#include <stddef.h>
#include <stdint.h>

struct table {
    void *root; /* for tsearch() */
    size_t count;
};

void *table_get(const struct table *table, const char *key);

const char *table_any_key(const struct table *table); /* valid until it is removed; NULL for none */

/* Both return the value that `key` had, or NULL. */
void *table_put(struct table *table, const char *key, void *value);
void *table_remove(struct table *table, const char *key);

/* Empties the table, passing each value to `release` unless that is NULL. */
void table_clear(struct table *table, void (*release)(void *));

/* FNV-1a: quick, and no defence against an adversary. */
uint64_t hash_bytes(const void *bytes, size_t size);

#endif
