#include "hnp/network/choice.h"

#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"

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

int choice_take_stated(struct network_choice *choice, const struct host *host,
                       const struct strv *wanted, const char *source, struct error *err)
{
    for (int i = 0; i < wanted->count; i++) {
        for (int j = 0; j < host->network.interface_count; j++) {
            const struct interface *one = &host->network.interfaces[j];

            if (interface_matches(one, wanted->items[i]) &&
                !strv_has(&choice->interfaces, one->name))
                add_interface(choice, one);
        }
    }
    if (choice->interfaces.count == 0)
        return refuse_missing(host, wanted, err);
    choice->reason = xasprintf("from %s", source);
    return 0;
}

/* The scores of an interface, the most important first. */
struct scores {
    int items[6];
};

/* Libraries that use a single interface need all hosts to pick the same network. If no other host
 * is known to be on an interface's network, being the one that ssh came in on outranks speed. */
static struct scores scores_of(const struct interface *one, const struct interface_filter *filter,
                               const struct table *favoured)
{
    int members = interface_filter_members(filter, one);

    return (struct scores){{table_get(favoured, interface_network(one).text) != NULL, members,
                            members > 1 ? one->speed : 0, one->is_login, !one->is_vpn, one->speed}};
}

static bool is_better(struct scores one, struct scores other)
{
    for (int i = 0; i < COUNT_OF(one.items); i++)
        if (one.items[i] != other.items[i])
            return one.items[i] > other.items[i];
    return false;
}

static void put_first(struct network_choice *choice, const char *first, struct subnet_text address)
{
    char **names = choice->interfaces.items;

    choice->address = address;
    for (int i = choice->interfaces.count - 1; i > 0; i--) {
        char *name = names[i];

        if (strcmp(name, first) == 0) {
            names[i] = names[i - 1];
            names[i - 1] = name;
        }
    }
}

void choice_prefer(struct network_choice *choice, const struct clique_member *member)
{
    put_first(choice, member->interface, subnet_address(&member->address));
    choice->is_proven = true;
}

/* Whether a library could pick an address that is not the host's only sound one. */
static bool has_alternatives(const struct host *host, bool counts_ipv6)
{
    int count = 0;

    for (int i = 0; i < host->network.interface_count; i++) {
        const struct interface *one = &host->network.interfaces[i];

        if (interface_is_nameable(host, i) && (one->drops_own || interface_is_ipv6(one)))
            return true;
        count += interface_is_nameable(host, i) ||
                 (counts_ipv6 && interface_is_ipv6(one) && strcmp(one->name, "lo") != 0);
    }
    return count > 1;
}

static const struct interface *list_sound(struct network_choice *choice, const struct host *host,
                                          const struct guess_terms *terms, bool is_ipv6,
                                          struct strv *objections)
{
    const struct interface *best = NULL;

    for (int i = 0; i < host->network.interface_count; i++) {
        const struct interface *one = &host->network.interfaces[i];

        if (!interface_is_nameable(host, i) || interface_is_ipv6(one) != is_ipv6)
            continue;
        const char *objection = interface_filter_objection(&terms->filter, one);

        if (objection) {
            strv_take(objections, xasprintf("not %s, whose %s %s", one->name,
                                            interface_address(one).text, objection));
            continue;
        }
        strv_add(&choice->interfaces, one->name);
        if (!best || is_better(scores_of(one, &terms->filter, terms->favoured),
                               scores_of(best, &terms->filter, terms->favoured)))
            best = one;
    }
    return best;
}

static bool drops_any(const struct host *host)
{
    for (int i = 0; i < host->network.interface_count; i++)
        if (host->network.interfaces[i].drops_own)
            return true;
    return false;
}

/* Left to itself, Gloo takes the address of the host's name, which is often a loopback one. */
void choice_guess(struct network_choice *choice, const struct host *host, struct guess_terms *terms)
{
    CLEANUP(strv_clear) struct strv reasons = {0};

    if (!terms->for_torch && !has_alternatives(host, false))
        return;
    if (!terms->has_filter)
        interface_filter_init(&terms->filter, terms->hosts.items, terms->hosts.count);
    terms->has_filter = true;
    const struct interface *best = list_sound(choice, host, terms, false, &reasons);

    if (best == NULL)
        best = list_sound(choice, host, terms, true, &reasons);
    if (best == NULL && terms->is_alone && drops_any(host))
        strv_add(&choice->interfaces, "lo");
    if (terms->for_torch)
        strv_add(&reasons, "for --torch");
    if (reasons.count == 0 && terms->for_spawns && choice->interfaces.count > 1)
        strv_add(&reasons, "the likeliest first, in case a spawn adds a host");
    if (reasons.count && choice->interfaces.count)
        choice->reason = strv_join(&reasons, "; ");
    if (best && choice->reason) {
        table_put(terms->favoured, interface_network(best).text, terms->favoured);
        put_first(choice, best->name, interface_address(best));
    }
}

/* Only where each network is one subnet can Open MPI tell which addresses belong together. */
static bool is_as_good(const struct clique *other, const struct clique *whole)
{
    const struct clique_merits *one = &whole->merits, *two = &other->merits;

    return other->count == whole->count && other->is_nameable && !one->is_routed &&
           !two->is_routed && one->delay_class == two->delay_class && one->speed == two->speed &&
           one->is_vpn == two->is_vpn && one->is_ipv6 == two->is_ipv6;
}

void choice_take_proven(struct network_choice *choice, const struct host *host,
                        const struct cliques *cliques, const struct clique *whole, bool for_torch)
{
    strv_add(&choice->interfaces, clique_find(whole, host)->interface);
    for (int i = 0; i < cliques->count; i++)
        if (is_as_good(&cliques->items[i], whole))
            strv_add_once(&choice->interfaces, clique_find(&cliques->items[i], host)->interface);
    choice_prefer(choice, clique_find(whole, host));
    if (for_torch || has_alternatives(host, true))
        choice->reason = xstrdup("the fastest network that joins all hosts");
}

void choice_clear(struct network_choice *choice)
{
    strv_clear(&choice->interfaces);
    free(choice->reason);
    *choice = (struct network_choice){0};
}
