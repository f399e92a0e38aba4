#include "hnp/core/roster.h"

#include <stdlib.h>
#include <string.h>

enum {
    SSH_PORT = 22
};

struct node *node_find(const struct head *head, const char *name)
{
    return table_get(&head->nodes_by_name, name);
}

bool node_is_here(const struct node *node)
{
    return node->head->io.is_here(&(struct link_target){node->name, node->user, node->port});
}

void node_add_alias(struct node *node, const char *name)
{
    strv_add(&node->aliases, name);
    table_put(&node->head->nodes_by_name, name, node);
}

struct node *node_find_member(struct head *head, const struct named_host *host)
{
    struct node *node = node_find(head, host->name);

    if (node && node->member)
        return node;
    if (head->settings.hosts_are_pretend ||
        !head->io.is_here(&(struct link_target){host->name, host->user, host->port}))
        return NULL;
    for (int i = 0; i < head->node_count; i++) {
        if (head->nodes[i]->member && node_is_here(head->nodes[i])) {
            node_add_alias(head->nodes[i], host->name);
            return head->nodes[i];
        }
    }
    return NULL;
}

int node_check_login(const struct node *node, const struct named_host *host, struct error *err)
{
    const char *user = node->user ? node->user : node->account;

    if (host->user && user && strcmp(host->user, user) != 0)
        return fail(err, "%s is already logged in to as %s, not %s; leave the user out", host->name,
                    user, host->user);
    if (host->port && host->port != (node->port ? node->port : SSH_PORT))
        return fail(err, "%s is already reached without port %d; leave the port out", host->name,
                    host->port);
    return 0;
}

struct node *claims_add(struct claims *claims, struct head *head, const struct named_host *host)
{
    struct node *node = node_find(head, host->name);

    if (node == NULL) {
        node = xcalloc(1, sizeof *node);
        *node = (struct node){.head = head, .index = head->node_count, .name = xstrdup(host->name)};
        *APPEND(head->nodes, head->node_count) = node;
        table_put(&head->nodes_by_name, node->name, node);
    }
    /* Only a host that nobody relies on may be reached another way than before. */
    if (node->link == NULL && node->claims == 0 && !node->member) {
        free(node->user);
        node->user = xstrdup(host->user);
        node->port = host->port;
    }
    node->claims++;
    *APPEND(claims->items, claims->count) = (struct claim){node, host->slots};
    return node;
}

struct node *claim_node(const struct claim *claim)
{
    return claim->node->twin ? claim->node->twin : claim->node;
}

void claims_clear(struct claims *claims)
{
    for (int i = 0; i < claims->count; i++)
        claim_node(&claims->items[i])->claims--;
    free(claims->items);
    *claims = (struct claims){0};
}
