#include "hnp/network/evidence.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "util/alloc.h"

enum {
    MOST_LINES = 12
};

struct finding {
    const struct probed_address *example;
    struct host_set from, to;
    int paths;
    int blocked;       /* how many of them have no other way */
    long microseconds; /* their total */
};

struct finding_list {
    struct finding *items;
    int count;
    struct table places; /* a result, IP version and interface to its place in `items` */
};

static const char *const reasons[DIAL_RESULT_COUNT] = {
    [DIAL_SILENT] = "no answer",
    [DIAL_REFUSED] = "refused",
    [DIAL_NO_ROUTE] = "no route, or prohibited",
    [DIAL_STRANGER] = "something else answers there",
    [DIAL_TRANSLATED] = "NAT changes the source address",
    [DIAL_OWN] = "both have that address",
};

static bool is_ipv6(const struct probed_address *tried)
{
    return strchr(tried->address.text, ':') != NULL;
}

static void add(struct finding_list *findings, const struct probe *probe,
                const struct probed_address *tried)
{
    CLEANUP_FREE char *key = xasprintf("%d %d %s", tried->result, is_ipv6(tried), tried->interface);
    const int *place = table_get(&findings->places, key);
    struct finding *finding = place ? &findings->items[*place] : NULL;

    if (finding == NULL) {
        table_put(&findings->places, key, xmemdup(&findings->count, sizeof findings->count));
        finding = APPEND(findings->items, findings->count);
        finding->example = tried;
    }
    *APPEND(finding->from.items, finding->from.count) = probe->from;
    *APPEND(finding->to.items, finding->to.count) = probe->to;
    finding->paths++;
    finding->blocked += probe_is_blocked(probe) && tried->result != DIAL_OWN;
    finding->microseconds += tried->microseconds;
}

/* Failures come first, and of those the ones that leave the most pairs with no way. */
static int compare_findings(const void *first, const void *second)
{
    const struct finding *one = first, *other = second;
    bool is_open = one->example->result == DIAL_OPEN;

    if (is_open != (other->example->result == DIAL_OPEN))
        return is_open ? 1 : -1;
    if (one->blocked != other->blocked)
        return other->blocked - one->blocked;
    if (one->paths != other->paths)
        return other->paths - one->paths;
    return strcmp(one->example->address.text, other->example->address.text);
}

static struct finding_list gather(const struct probe_list *probes, interface_test *is_usable,
                                  const void *owner)
{
    struct finding_list findings = {0};

    for (int i = 0; i < probes->count; i++) {
        const struct probe *probe = probes->items[i];

        for (int j = 0; j < probe->count; j++) {
            int index = host_find_address(probe->to, probe->addresses[j].address.text);

            if (probe->addresses[j].result != DIAL_UNTRIED && index >= 0 &&
                (!is_usable || is_usable(owner, probe->to, &probe->to->network.interfaces[index])))
                add(&findings, probe, &probe->addresses[j]);
        }
    }
    if (findings.count)
        qsort(findings.items, (size_t)findings.count, sizeof *findings.items, compare_findings);
    return findings;
}

static void clear_findings(struct finding_list *findings)
{
    for (int i = 0; i < findings->count; i++) {
        host_set_clear(&findings->items[i].from);
        host_set_clear(&findings->items[i].to);
    }
    free(findings->items);
    table_clear(&findings->places, free);
}

static void describe(FILE *out, struct finding *finding)
{
    const struct probed_address *example = finding->example;

    host_set_sort(&finding->from);
    host_set_sort(&finding->to);
    struct label from = host_set_format(&finding->from), to = host_set_format(&finding->to);
    bool is_open = example->result == DIAL_OPEN;

    fprintf(out, "%s %s %s", from.text,
            !is_open                  ? "cannot reach"
            : finding->from.count > 1 ? "reach"
                                      : "reaches",
            strcmp(from.text, to.text) == 0 ? "each other" : to.text);
    if (finding->to.count == 1)
        fprintf(out, " at %s", example->address.text);
    else if (is_ipv6(example))
        fputs(" by IPv6", out);
    fprintf(out, " on %s", example->interface);
    if (is_open)
        fprintf(out, " in %.2f ms", (double)finding->microseconds / finding->paths / 1e3);
    else
        fprintf(out, ": %s", reasons[example->result]);
    if (finding->paths > 1)
        fprintf(out, " (%d paths)", finding->paths);
}

void evidence_print(FILE *out, const char *indent, const struct probe_list *probes)
{
    CLEANUP(clear_findings) struct finding_list findings = gather(probes, NULL, NULL);

    for (int i = 0; i < MIN(findings.count, MOST_LINES); i++) {
        fputs(indent, out);
        describe(out, &findings.items[i]);
        fputc('\n', out);
    }
    if (findings.count > MOST_LINES)
        fprintf(out, "%sand %d more such lines\n", indent, findings.count - MOST_LINES);
}

char *evidence_of_obstacle(const struct probe_list *probes, interface_test *is_usable,
                           const void *owner)
{
    CLEANUP(clear_findings) struct finding_list findings = gather(probes, is_usable, owner);
    struct text text;

    if (findings.count == 0 || findings.items[0].example->result == DIAL_OPEN)
        return NULL;
    describe(text_open(&text), &findings.items[0]);
    return text_close(&text);
}
