#include "hnp/report/findings.h"

#include <sys/param.h>

#include "hnp/files/delivery.h"
#include "hnp/network/choice.h"
#include "hnp/report/columns.h"
#include "hnp/report/differences.h"
#include "hnp/report/groups.h"
#include "hnp/report/network.h"
#include "mapper/steps/words.h"
#include "util/alloc.h"
#include "util/status.h"

struct findings {
    struct groups problems, facts;
    struct differences differences;
    const struct sources *sources;
    int status;
};

static const char *presence(bool is_lacking)
{
    return is_lacking ? "MISSING" : "found";
}

static void note_problem(struct findings *findings, const struct host *host, const char *problem,
                         int status)
{
    group_add(&findings->problems, problem, host->name);
    findings->status = MAX(findings->status, status);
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
    const struct check_reply *checked = &reply->checked;
    columns_add(table, "yes");
    columns_add(table, "%s", host->context->io.kind(host->link));
    columns_add(table, "%.0f ms", host->login_seconds * 1e3);
    columns_add(table, "%d", usable_cpus(host->topology, false));
    columns_add(table, "%s", host->architecture);
    if (request->spec->program_count) {
        bool has_program = checked->file_count > 0;
        bool is_sent = !has_program && !checked->lacks_program && findings->sources;
        const char *libraries = has_program ? presence(checked->lacks_library) : "-";

        columns_add(table, "%s", is_sent ? "sent" : presence(checked->lacks_program));
        columns_add(table, "%s", request->spec->ship ? "sent" : libraries);
        columns_add(table, "%s", presence(checked->lacks_directory));
    }
    struct error err;

    if (findings->sources && findings->sources->has_failed)
        note_problem(findings, host, findings->sources->err.text, STATUS_FAILED);
    else if (findings->sources && delivery_check_host(findings->sources, host, &err) < 0)
        note_problem(findings, host, err.text, STATUS_FAILED);
    if (host->devices.gpu_count)
        group_take(&findings->facts, devices_words(&host->devices), host->name);
    else if (policy_wants_gpus(&request->spec->request.policy))
        note_problem(findings, host, "it has no GPU with a loaded driver", STATUS_FAILED);
    for (int i = 0; i < checked->problems.count; i++)
        note_problem(findings, host, checked->problems.items[i], STATUS_FAILED);
    differences_note(&findings->differences, host, false, checked);
}

static void note_networks(struct findings *findings, const struct claims *claims,
                          const struct run_spec *spec)
{
    CLEANUP_FREE struct host **hosts = xcalloc((size_t)claims->count, sizeof(struct host *));
    struct table favoured = {0};
    struct interface_filter filter;
    struct error err;

    for (int i = 0; i < claims->count; i++)
        hosts[i] = claims->items[i].host;
    interface_filter_init(&filter, hosts, claims->count);
    for (int i = 0; i < claims->count; i++) {
        struct network_choice choice = {0};

        if (network_choose(&choice, hosts[i], spec, &filter, &favoured, &err) < 0)
            note_problem(findings, hosts[i], err.text, STATUS_FAILED);
        if (choice.reason)
            group_take(&findings->facts, network_choice_words(&choice, spec), hosts[i]->name);
        network_choice_clear(&choice);
    }
    interface_filter_clear(&filter);
    table_clear(&favoured, NULL);
}

static void print_problems(FILE *out, struct findings *findings, const struct reachability *probe)
{
    int pairs = reachability_pairs(probe);

    groups_print(out, "", &findings->facts);
    groups_print(out, "", &findings->problems);
    if (differences_print(out, &findings->differences))
        findings->status = MAX(findings->status, STATUS_FAILED);
    if (network_print_obstacles(
            out,
            "Some hosts cannot reach each other, so an MPI job would need another fabric:", probe))
        findings->status = MAX(findings->status, STATUS_FAILED);
    else if (pairs)
        fprintf(out, "The hosts reach each other over TCP (%d path%s tried).\n", pairs,
                plural(pairs));
    if (findings->status == 0)
        fputs("No problem found.\n", out);
}

int findings_print(FILE *out, const struct request *request, const struct claims *claims,
                   const struct host *head, const struct table *replies,
                   const struct reachability *probe, const struct sources *sources)
{
    struct findings findings = {.sources = sources};
    struct columns table =
        columns_new("HOST REACHED LINK LOGIN CORES ARCH PROGRAM LIBRARIES DIRECTORY");
    const struct message *own = head ? table_get(replies, head->name) : NULL;

    for (int i = 0; i < claims->count; i++) {
        add_host(&table, request, claims->items[i].host,
                 table_get(replies, claims->items[i].host->name), &findings);
        columns_end_row(&table);
    }
    if (own)
        differences_note(&findings.differences, head, true, &own->checked);
    columns_print(out, &table);
    fputc('\n', out);
    note_networks(&findings, claims, request->spec);
    print_problems(out, &findings, probe);
    groups_clear(&findings.problems);
    groups_clear(&findings.facts);
    return findings.status;
}
