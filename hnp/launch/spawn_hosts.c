#include "hnp/launch/spawn_hosts.h"

#include "hnp/launch/spawn_rights.h"
#include "util/alloc.h"

static bool is_bare(const struct host_entry *entry)
{
    return entry->slots == SLOTS_UNSTATED && entry->syntax == HOSTS_LIST;
}

/* A count of 0 cancels a host's earlier entries, so that appending one to a file retires the
 * host. */
static void drop_mentions_before_zeros(struct host_list *list)
{
    struct table last_zero = {0};
    struct host_list kept = {0};

    for (int i = 0; i < list->count; i++)
        if (list->entries[i].slots == 0)
            table_put(&last_zero, list->entries[i].name, &list->entries[i]);
    for (int i = 0; i < list->count; i++) {
        const struct host_entry *at = &list->entries[i], *zero = table_get(&last_zero, at->name);

        if (zero == NULL || at >= zero)
            host_list_add(&kept, at);
    }
    table_clear(&last_zero, NULL);
    host_list_clear(list);
    *list = kept;
}

/* Programs often share one info object, so a count that several of them state is not added up. */
static void drop_restated(struct host_list *list, const struct table *later)
{
    struct host_list kept = {0};

    for (int i = 0; i < list->count; i++) {
        const struct host_entry *at = &list->entries[i];
        const struct host_slots *slots = table_get(later, at->name);

        if (slots == NULL || !slots->has_count || is_bare(at))
            host_list_add(&kept, at);
    }
    host_list_clear(list);
    *list = kept;
}

/* A host that gains N slots takes the first N children, and further ones if it has the room. */
static void choose(struct host_list *chosen, struct host_entry entry)
{
    if (entry.slots == SLOTS_ADJUSTED && entry.adjustment > 0) {
        entry.syntax = HOSTS_LIST;
        entry.max_slots = 0;
        entry.slots = entry.adjustment - 1;
        host_list_add(chosen, &entry);
        entry.slots = SLOTS_UNSTATED;
    }
    if (entry.slots != SLOTS_ADJUSTED && entry.slots != 0)
        host_list_add(chosen, &entry);
}

int spawn_hosts_add_program(struct spawn_hosts *self, struct host_list *added,
                            struct host_list *chosen, struct error *err)
{
    bool has_choice = chosen->count > 0;
    struct named_hosts sums;
    struct table by_name = {0};

    drop_mentions_before_zeros(added);
    if (host_list_changes(added, &sums, err) < 0)
        return -1;
    for (int i = 0; i < sums.count; i++)
        table_put(&by_name, sums.items[i].name, &sums.items[i].slots);
    if (added->count)
        drop_restated(&self->added, &by_name);
    host_list_add_all(&self->added, added);
    host_list_add_all(&self->chosen, chosen);
    for (int i = 0; !has_choice && i < added->count; i++)
        if (offers_slots(table_get(&by_name, added->entries[i].name)))
            choose(chosen, added->entries[i]);
    table_clear(&by_name, NULL);
    named_hosts_clear(&sums);
    return 0;
}

int spawn_hosts_claim_one(const struct run *run, struct claims *claims, struct named_host named,
                          enum claim_kind kind, struct error *err)
{
    struct registry *registry = run->request.list->registry;
    const struct host *known = registry_find(registry, named.name);

    if (known && known->leaving && known->link && offers_slots(&named.slots))
        return fail(err, "%s is leaving the cluster", known->name);
    /* A retired host comes back as it was reached before. */
    if (known && ledger_get(&run->ledger, known)->share.state == SHARE_RETIRED) {
        named.user = named.user ? named.user : known->user;
        named.port = named.port ? named.port : known->port;
    }
    return claims_add_new(claims, registry, &named, kind, err);
}

/* A file's line with 0 slots only leaves out a host that is unknown, so that is not contacted. */
static bool is_left_out(const struct registry *registry, const struct host_entry *entry)
{
    return entry->slots == 0 && entry->syntax == HOSTS_FILE &&
           registry_find(registry, entry->name) == NULL;
}

/* As under Hydra, `host` may name a host outside the run, and so add it. */
static int claim_hosts(const struct job *job, struct claims *claims, const struct host_list *list,
                       enum claim_kind kind, struct table *claimed, struct error *err)
{
    CLEANUP(host_list_clear) struct host_list wanted = {0};
    CLEANUP(named_hosts_clear) struct named_hosts hosts = {0};

    for (int i = 0; i < list->count; i++) {
        const struct host_entry *at = &list->entries[i];

        if (!table_get(claimed, at->name) && !is_left_out(job->request->list->registry, at) &&
            (kind == CLAIM_ADDED || at->slots != 0))
            host_list_add(&wanted, at);
    }
    int result = host_list_changes(&wanted, &hosts, err);

    for (int i = 0; result == 0 && i < hosts.count; i++) {
        table_put(claimed, hosts.items[i].name, claims);
        result = spawn_check_login(job->run, job->has_trusted_parent, &hosts.items[i], err);
        if (result == 0)
            result = spawn_hosts_claim_one(job->run, claims, hosts.items[i], kind, err);
    }
    return result;
}

int spawn_hosts_claim(const struct spawn_hosts *self, const struct job *job, struct claims *claims,
                      struct error *err)
{
    struct table claimed = {0};
    bool failed = claim_hosts(job, claims, &self->added, CLAIM_ADDED, &claimed, err) < 0 ||
                  claim_hosts(job, claims, &self->chosen, CLAIM_CHOSEN, &claimed, err) < 0;

    table_clear(&claimed, NULL);
    return failed ? -1 : 0;
}

void spawn_hosts_clear(struct spawn_hosts *self)
{
    host_list_clear(&self->added);
    host_list_clear(&self->chosen);
}
