#include "hnp/network/choice.h"

#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"
#include "util/network/tunnel.h"
#include "util/network/variables.h"

bool network_needs_choice(const struct host *host, const struct run_spec *spec)
{
    int candidates = 0;

    if (spec->tunnel || spec->interfaces.count || spec->torch)
        return true;
    for (int i = 0; i < host->network.interface_count; i++)
        candidates += interface_is_candidate(host, i);
    return candidates > 1;
}

static void add_interface(struct network_choice *choice, const struct interface *one)
{
    if (choice->interfaces.count == 0)
        choice->address = interface_address(one);
    strv_add(&choice->interfaces, one->name);
}

static int refuse_missing(const struct host *host, const struct strv *wanted, struct error *err)
{
    CLEANUP_FREE char *asked = strv_join(wanted, ",");
    struct text has;

    text_open(&has);
    for (int i = 0; i < host->network.interface_count; i++)
        fprintf(has.file, "%s%s %s", i ? ", " : "", host->network.interfaces[i].name,
                host->network.interfaces[i].address);
    text_close(&has);
    error_set(err,
              "it has no interface %.100s (--iface), but %.700s; name one that all hosts have, or "
              "their subnet",
              asked, has.size ? has.bytes : "none that is up");
    free(has.bytes);
    return -1;
}

static int choose_stated(struct network_choice *choice, const struct host *host,
                         const struct strv *wanted, struct error *err)
{
    const struct interface *all = host->network.interfaces;

    for (int i = 0; i < wanted->count; i++)
        for (const struct interface *one = all; one < all + host->network.interface_count; one++)
            if (interface_matches(one, wanted->items[i]) &&
                !strv_has(&choice->interfaces, one->name))
                add_interface(choice, one);
    if (choice->interfaces.count == 0)
        return refuse_missing(host, wanted, err);
    choice->reason = xstrdup("from --iface");
    return 0;
}

/* The scores of an interface, the most important first. */
struct scores {
    int items[5];
};

/* Libraries that use a single interface need all hosts to pick the same network. If no other host
 * is known to be on an interface's network, being the one that ssh came in on outranks speed. */
static struct scores scores_of(const struct interface *one, const struct interface_filter *filter,
                               const struct table *favoured)
{
    int members = interface_filter_members(filter, one);

    return (struct scores){{table_get(favoured, interface_network(one).text) != NULL, members,
                            members > 1 ? one->speed : 0, one->is_login, one->speed}};
}

static bool is_better(struct scores one, struct scores other)
{
    for (int i = 0; i < COUNT_OF(one.items); i++)
        if (one.items[i] != other.items[i])
            return one.items[i] > other.items[i];
    return false;
}

static void put_first(struct network_choice *choice, const struct interface *best,
                      struct table *favoured)
{
    char **names = choice->interfaces.items;

    table_put(favoured, interface_network(best).text, favoured);
    choice->address = interface_address(best);
    for (int i = choice->interfaces.count - 1; i > 0; i--) {
        char *name = names[i];

        if (strcmp(name, best->name) == 0) {
            names[i] = names[i - 1];
            names[i - 1] = name;
        }
    }
}

/* Left to itself, Gloo takes the address of the host's name, which is often a loopback one. */
static void choose_usable(struct network_choice *choice, const struct host *host, bool for_torch,
                          const struct interface_filter *filter, struct table *favoured)
{
    const struct interface *best = NULL;
    CLEANUP(strv_clear) struct strv objections = {0};

    for (int i = 0; i < host->network.interface_count; i++) {
        const struct interface *one = &host->network.interfaces[i];

        if (!interface_is_candidate(host, i))
            continue;
        const char *objection = interface_filter_objection(filter, one);

        if (objection) {
            strv_take(&objections, xasprintf("not %s, whose %s %s", one->name,
                                             interface_address(one).text, objection));
            continue;
        }
        strv_add(&choice->interfaces, one->name);
        if (!best || is_better(scores_of(one, filter, favoured), scores_of(best, filter, favoured)))
            best = one;
    }
    if (for_torch)
        strv_add(&objections, "for --torch");
    if (best && objections.count) {
        put_first(choice, best, favoured);
        choice->reason = strv_join(&objections, "; ");
    } else {
        strv_clear(&choice->interfaces);
    }
}

int network_choose(struct network_choice *choice, const struct host *host,
                   const struct run_spec *spec, const struct interface_filter *filter,
                   struct table *favoured, struct error *err)
{
    if (spec->tunnel) {
        strv_add(&choice->interfaces, TUNNEL_INTERFACE);
        choice->reason = xstrdup("ranks talk through ssh; from --network");
    } else if (spec->interfaces.count == 0) {
        choose_usable(choice, host, spec->torch, filter, favoured);
    } else if (host_has_spoken(host)) {
        return choose_stated(choice, host, &spec->interfaces, err);
    }
    return 0;
}

void network_choice_clear(struct network_choice *choice)
{
    strv_clear(&choice->interfaces);
    free(choice->reason);
    choice->reason = NULL;
}

char *network_choice_words(const struct network_choice *choice, const struct run_spec *spec)
{
    if (choice->reason == NULL)
        return xstrdup("the libraries choose; no setting would keep them from a bad address");
    if (spec->tunnel)
        return xstrdup(choice->reason);
    CLEANUP_FREE char *names = strv_join(&choice->interfaces, ",");

    return xasprintf("ranks use %s; %s", names, choice->reason);
}

static bool is_overridden(const char *entry, const struct run_spec *spec)
{
    if (spec->tunnel && network_variable_names_interfaces(entry))
        return false;
    return network_variable_is_stated(entry, &spec->inherited) ||
           network_variable_is_stated(entry, &spec->run_env);
}

void network_choice_variables(const struct network_choice *choice, const struct host *host,
                              const struct run_spec *spec, struct strv *variables)
{
    CLEANUP(strv_clear) struct strv all = {0};

    if (choice->interfaces.count)
        network_variables_add(&all, &choice->interfaces,
                              spec->tunnel ? &(struct strv){0} : &host->network.rdma_ports);
    if (spec->tunnel)
        network_variables_add_tcp_only(&all);
    for (int i = 0; i < all.count; i++)
        if (!is_overridden(all.items[i], spec))
            strv_add(variables, all.items[i]);
}
