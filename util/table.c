#include "util/table.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"

struct table_entry {
    const char *key; /* in the table, its bytes follow the entry */
    void *value;
};

uint64_t hash_bytes(const void *bytes, size_t size)
{
    uint64_t hash = 0xcbf29ce484222325U;

    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3U;
    return hash;
}

static int compare(const void *one, const void *other)
{
    return strcmp(((const struct table_entry *)one)->key, ((const struct table_entry *)other)->key);
}

static struct table_entry *find(const struct table *table, const char *key)
{
    struct table_entry **node = tfind(&(struct table_entry){.key = key}, &table->root, compare);

    return node ? *node : NULL;
}

void *table_get(const struct table *table, const char *key)
{
    struct table_entry *entry = find(table, key);

    return entry ? entry->value : NULL;
}

const char *table_any_key(const struct table *table)
{
    return table->root ? (*(struct table_entry **)table->root)->key : NULL;
}

void *table_put(struct table *table, const char *key, void *value)
{
    struct table_entry *entry = find(table, key);

    if (entry == NULL) {
        size_t size = strlen(key) + 1;

        entry = xcalloc(1, sizeof *entry + size);
        entry->key = memcpy(entry + 1, key, size);
        must_have(tsearch(entry, &table->root, compare));
        table->count++;
    }
    void *old = entry->value;
    entry->value = value;
    return old;
}

void *table_remove(struct table *table, const char *key)
{
    struct table_entry *entry = find(table, key);

    if (entry == NULL)
        return NULL;
    void *value = entry->value;
    tdelete(entry, &table->root, compare);
    free(entry);
    table->count--;
    return value;
}

void table_clear(struct table *table, void (*release)(void *))
{
    while (table->root) {
        void *value = table_remove(table, table_any_key(table));

        if (release)
            release(value);
    }
}
