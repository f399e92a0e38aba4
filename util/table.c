#include "util/table.h"

#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"

struct table_entry {
    struct table_entry *next;
    void *value;
    char key[];
};

uint64_t hash_bytes(const void *bytes, size_t size)
{
    uint64_t hash = 0xcbf29ce484222325U;

    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3U;
    return hash;
}

/* The link that points, or would point, to the entry for `key`. */
static struct table_entry **find(const struct table *table, const char *key)
{
    struct table_entry **link = &table->buckets[hash_bytes(key, strlen(key)) % table->bucket_count];

    while (*link && strcmp((*link)->key, key) != 0)
        link = &(*link)->next;
    return link;
}

static void grow(struct table *table)
{
    struct table old = *table;

    table->bucket_count = old.bucket_count * 2 + 7;
    table->buckets = xcalloc(table->bucket_count, sizeof(struct table_entry *));
    for (size_t i = 0; i < old.bucket_count; i++) {
        for (struct table_entry *entry = old.buckets[i], *next; entry; entry = next) {
            next = entry->next;
            entry->next = NULL;
            *find(table, entry->key) = entry;
        }
    }
    free(old.buckets);
}

void *table_get(const struct table *table, const char *key)
{
    struct table_entry *entry = table->count ? *find(table, key) : NULL;

    return entry ? entry->value : NULL;
}

void *table_put(struct table *table, const char *key, void *value)
{
    if (table->count == table->bucket_count)
        grow(table);
    struct table_entry **link = find(table, key);
    if (*link == NULL) {
        size_t size = strlen(key) + 1;

        *link = xcalloc(1, sizeof(struct table_entry) + size);
        memcpy((*link)->key, key, size);
        table->count++;
    }
    void *old = (*link)->value;
    (*link)->value = value;
    return old;
}

void *table_remove(struct table *table, const char *key)
{
    struct table_entry **link = table->count ? find(table, key) : NULL;

    if (link == NULL || *link == NULL)
        return NULL;
    struct table_entry *entry = *link;
    void *value = entry->value;
    *link = entry->next;
    free(entry);
    table->count--;
    return value;
}

void table_clear(struct table *table, void (*release)(void *))
{
    for (size_t i = 0; i < table->bucket_count; i++) {
        for (struct table_entry *entry = table->buckets[i], *next; entry; entry = next) {
            next = entry->next;
            if (release)
                release(entry->value);
            free(entry);
        }
    }
    free(table->buckets);
    *table = (struct table){0};
}
