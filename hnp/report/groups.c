#include "hnp/report/groups.h"

#include <stdlib.h>
#include <string.h>

#include "hnp/base/format.h"
#include "util/alloc.h"

void group_add(struct groups *groups, const char *key, const char *host)
{
    struct strv *hosts = table_get(&groups->hosts, key);

    if (hosts == NULL) {
        table_put(&groups->hosts, key, hosts = xcalloc(1, sizeof *hosts));
        strv_add(&groups->keys, key);
    }
    if (hosts->count == 0 || strcmp(hosts->items[hosts->count - 1], host) != 0)
        strv_add(hosts, host);
}

void group_take(struct groups *groups, char *key, const char *host)
{
    group_add(groups, key, host);
    free(key);
}

static void free_hosts(void *hosts)
{
    strv_clear(hosts);
    free(hosts);
}

void groups_clear(struct groups *groups)
{
    strv_clear(&groups->keys);
    table_clear(&groups->hosts, free_hosts);
}

void groups_print(FILE *out, const char *indent, const struct groups *groups)
{
    for (int i = 0; i < groups->keys.count; i++) {
        const char *key = groups->keys.items[i];

        fprintf(out, "%s%s: %s\n", indent, format_hosts(table_get(&groups->hosts, key)).text, key);
    }
}
