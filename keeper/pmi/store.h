/* This host's cache of one job's PMI keys. No I/O. A zeroed store is empty. */
#ifndef MUSTER_KEEPER_PMI_STORE_H
#define MUSTER_KEEPER_PMI_STORE_H

#include "transport/protocol/message.h"
#include "util/table.h"

struct pmi_store {
    struct table values;
    struct table absent; /* keys that the HNP does not have either; reset at each barrier */
    bool partial;        /* the HNP has keys that it has not sent */
};

void pmi_store_clear(struct pmi_store *store);
void pmi_store_put(struct pmi_store *store, const char *key, const char *value);
void pmi_store_put_absent(struct pmi_store *store, const char *key);

/* Stores the keys that came with the end of a barrier, as repeated "key NUL value NUL". `partial`
 * means that the HNP did not send them all. */
void pmi_store_release(struct pmi_store *store, struct bytes data, bool partial);

/* Returns false if only the HNP can tell. Otherwise `value` is set, to NULL for no such key. */
bool pmi_store_get(const struct pmi_store *store, const char *key, const char **value);

#endif
