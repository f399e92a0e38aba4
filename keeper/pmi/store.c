#include "keeper/pmi/store.h"

#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"

void pmi_store_clear(struct pmi_store *store)
{
    table_clear(&store->values, free);
    table_clear(&store->absent, NULL);
}

void pmi_store_put(struct pmi_store *store, const char *key, const char *value)
{
    free(table_put(&store->values, key, xstrdup(value)));
}

void pmi_store_put_absent(struct pmi_store *store, const char *key)
{
    table_put(&store->absent, key, store);
}

void pmi_store_release(struct pmi_store *store, struct bytes data, bool partial)
{
    table_clear(&store->absent, NULL);
    if (partial) /* any copy may have been overwritten */
        table_clear(&store->values, free);
    store->partial |= partial;
    for (size_t at = 0; at < data.size;) {
        size_t value = at + strnlen(data.start + at, data.size - at) + 1;

        if (value >= data.size)
            break;
        size_t end = value + strnlen(data.start + value, data.size - value);
        if (end < data.size)
            pmi_store_put(store, data.start + at, data.start + value);
        at = end + 1;
    }
}

bool pmi_store_get(const struct pmi_store *store, const char *key, const char **value)
{
    *value = table_get(&store->values, key);
    return *value || !store->partial || table_get(&store->absent, key);
}
