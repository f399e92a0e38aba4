#include "hnp/report/findings.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "hnp/base/format.h"
#include "hnp/report/groups.h"
#include "util/status.h"

struct findings {
    struct groups problems, addresses;
    struct table interfaces; /* address to the first interface seen with it */
    struct table machines;   /* those whose addresses are listed: two names may share one */
    int status;
};

static bool has_entry(const struct reply_message *probe, const char *key)
{
    for (int i = 0; i < probe->entry_count; i++)
        if (strcmp(probe->entries[i].key, key) == 0)
            return true;
    return false;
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

static void print_row(FILE *out, int width, const char *const cells[])
{
    fprintf(out, "%-*s  %-7s  %-7s  %8s  %5s  %-8s  %-7s  %-9s  %s\n", width, cells[0], cells[1],
            cells[2], cells[3], cells[4], cells[5], cells[6], cells[7], cells[8]);
}

static void print_host(FILE *out, int width, const struct request *request, struct host *host,
                       const struct message *reply, struct findings *findings)
{
    char login[32], cores[32];

    if (keepers_find(&request->keepers, host) == NULL) {
        print_row(out, width,
                  (const char *[]){host->name, "no", "-", "-", "-", "-", "-", "-", "-"});
        note_problem(findings, host, host->problem ? host->problem : "its keeper ended",
                     STATUS_HOST_LOST);
        return;
    }
    const struct reply_message *probe = &reply->reply;
    bool asked = request->spec->program_count > 0, found = !has_entry(probe, "program-error");
    const char *program = !asked ? "-" : found ? "found" : "MISSING";
    const char *libraries = !asked || !found                      ? "-"
                            : has_entry(probe, "library-missing") ? "MISSING"
                                                                  : "found";
    const char *directory = !asked ? "-" : has_entry(probe, "cwd-error") ? "MISSING" : "found";

    snprintf(login, sizeof login, "%.0f ms", host->login_seconds * 1e3);
    snprintf(cores, sizeof cores, "%d", usable_cpus(host->topology, false));
    print_row(out, width,
              (const char *[]){host->name, "yes", host->context->io.kind(host->link), login, cores,
                               host->architecture, program, libraries, directory});
    note_probe(findings, host, probe);
}

static void print_problems(FILE *out, struct findings *findings)
{
    groups_print(out, "", &findings->problems);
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
        findings->status = findings->status ? findings->status : STATUS_FAILED;
    }
    if (findings->status == 0)
        fputs("No problem found.\n", out);
}

int findings_print(FILE *out, const struct request *request, const struct claims *claims,
                   const struct table *replies)
{
    struct findings findings = {0};
    int width = (int)strlen("HOST");

    for (int i = 0; i < claims->count; i++)
        width = MAX(width, (int)strlen(claims->items[i].host->name));
    print_row(out, width,
              (const char *[]){"HOST", "REACHED", "LINK", "LOGIN", "CORES", "ARCH", "PROGRAM",
                               "LIBRARIES", "DIRECTORY"});
    for (int i = 0; i < claims->count; i++)
        print_host(out, width, request, claims->items[i].host,
                   table_get(replies, claims->items[i].host->name), &findings);
    fputc('\n', out);
    print_problems(out, &findings);
    groups_clear(&findings.problems);
    groups_clear(&findings.addresses);
    table_clear(&findings.interfaces, free);
    table_clear(&findings.machines, NULL);
    return findings.status;
}
