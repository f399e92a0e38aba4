#include "hnp/report/findings.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "hnp/base/format.h"
#include "hnp/report/columns.h"
#include "hnp/report/differences.h"
#include "hnp/report/groups.h"
#include "util/status.h"

struct findings {
    struct groups problems, addresses;
    struct table interfaces; /* address to the first interface seen with it */
    struct table machines;   /* those whose addresses are listed: two names may share one */
    struct differences differences;
    int status;
};

static bool has_entry(const struct reply_message *probe, const char *key)
{
    for (int i = 0; i < probe->entry_count; i++)
        if (strcmp(probe->entries[i].key, key) == 0)
            return true;
    return false;
}

static const char *presence(const struct reply_message *probe, const char *error_key)
{
    return has_entry(probe, error_key) ? "MISSING" : "found";
}

static void note_problem(struct findings *findings, const struct host *host, const char *problem,
                         int status)
{
    group_add(&findings->problems, problem, host->name);
    findings->status = MAX(findings->status, status);
}

static void note_address(struct findings *findings, const struct host *host, const char *text)
{
    const char *space = strchr(text, ' ');

    if (space == NULL)
        return;
    group_add(&findings->addresses, space + 1, host->name);
    if (table_get(&findings->interfaces, space + 1) == NULL)
        table_put(&findings->interfaces, space + 1, xstrndup(text, (size_t)(space - text)));
}

static void note_probe(struct findings *findings, struct host *host,
                       const struct reply_message *probe)
{
    bool is_new_machine = table_put(&findings->machines, host->machine, host) == NULL;

    for (int i = 0; i < probe->entry_count; i++) {
        const struct entry *entry = &probe->entries[i];

        if (strcmp(entry->key, "address") == 0 && is_new_machine) {
            note_address(findings, host, entry->value);
        } else if (strcmp(entry->key, "library-missing") == 0) {
            char *problem = xasprintf(
                "the program needs %s; install it there, or add its folder to LD_LIBRARY_PATH",
                entry->value);

            note_problem(findings, host, problem, STATUS_FAILED);
            free(problem);
        } else if (strcmp(entry->key, "program-error") == 0 ||
                   strcmp(entry->key, "cwd-error") == 0) {
            note_problem(findings, host, entry->value, STATUS_FAILED);
        }
    }
}

static void add_host(struct columns *table, const struct request *request, struct host *host,
                     const struct message *reply, struct findings *findings)
{
    columns_add(table, "%s", host->name);
    if (keepers_find(&request->keepers, host) == NULL) {
        columns_add(table, "no");
        note_problem(findings, host, host->problem ? host->problem : "its keeper ended",
                     STATUS_HOST_LOST);
        return;
    }
    const struct reply_message *probe = &reply->reply;
    columns_add(table, "yes");
    columns_add(table, "%s", host->context->io.kind(host->link));
    columns_add(table, "%.0f ms", host->login_seconds * 1e3);
    columns_add(table, "%d", usable_cpus(host->topology, false));
    columns_add(table, "%s", host->architecture);
    if (request->spec->program_count) {
        columns_add(table, "%s", presence(probe, "program-error"));
        columns_add(table, "%s",
                    has_entry(probe, "program-error") ? "-" : presence(probe, "library-missing"));
        columns_add(table, "%s", presence(probe, "cwd-error"));
    }
    note_probe(findings, host, probe);
    differences_note(&findings->differences, host, false, probe);
}

static void print_problems(FILE *out, struct findings *findings)
{
    groups_print(out, "", &findings->problems);
    if (differences_print(out, &findings->differences))
        findings->status = MAX(findings->status, STATUS_FAILED);
    for (int i = 0; i < findings->addresses.keys.count; i++) {
        const char *address = findings->addresses.keys.items[i];
        const char *interface = table_get(&findings->interfaces, address);
        const struct strv *hosts = table_get(&findings->addresses.hosts, address);

        if (hosts->count < 2)
            continue;
        fprintf(out,
                "%s: each has the address %s on %s, which hangs MPI's TCP transport; add: --mca "
                "btl_tcp_if_exclude lo,%s\n",
                format_hosts(hosts).text, address, interface, interface);
        findings->status = MAX(findings->status, STATUS_FAILED);
    }
    if (findings->status == 0)
        fputs("No problem found.\n", out);
}

int findings_print(FILE *out, const struct request *request, const struct claims *claims,
                   const struct host *head, const struct table *replies)
{
    struct findings findings = {0};
    struct columns table =
        columns_new("HOST REACHED LINK LOGIN CORES ARCH PROGRAM LIBRARIES DIRECTORY");
    const struct message *own = head ? table_get(replies, head->name) : NULL;

    for (int i = 0; i < claims->count; i++) {
        add_host(&table, request, claims->items[i].host,
                 table_get(replies, claims->items[i].host->name), &findings);
        columns_end_row(&table);
    }
    if (own)
        differences_note(&findings.differences, head, true, &own->reply);
    columns_print(out, &table);
    fputc('\n', out);
    print_problems(out, &findings);
    groups_clear(&findings.problems);
    groups_clear(&findings.addresses);
    table_clear(&findings.interfaces, free);
    table_clear(&findings.machines, NULL);
    return findings.status;
}
