#include "hnp/report/findings.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "hnp/base/format.h"
#include "hnp/files/delivery.h"
#include "hnp/network/choice.h"
#include "hnp/report/columns.h"
#include "hnp/report/differences.h"
#include "hnp/report/groups.h"
#include "hnp/report/network.h"
#include "mapper/steps/words.h"
#include "util/status.h"

struct findings {
    struct groups problems, facts;
    struct differences differences;
    const struct sources *sources;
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

static void note_probe(struct findings *findings, struct host *host,
                       const struct reply_message *probe)
{

    for (int i = 0; i < probe->entry_count; i++) {
        const struct entry *entry = &probe->entries[i];

        if (strcmp(entry->key, "library-missing") == 0) {
            char *problem = xasprintf(
                "the program needs %s; send it with --ship, or add its folder to LD_LIBRARY_PATH",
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
        bool is_sent = !has_entry(probe, "program") && !has_entry(probe, "program-error");
        const char *libraries =
            has_entry(probe, "program") ? presence(probe, "library-missing") : "-";

        columns_add(table, "%s",
                    is_sent && findings->sources ? "sent" : presence(probe, "program-error"));
        columns_add(table, "%s", request->spec->ship ? "sent" : libraries);
        columns_add(table, "%s", presence(probe, "cwd-error"));
    }
    struct error err;

    if (findings->sources && findings->sources->has_failed)
        note_problem(findings, host, findings->sources->err.text, STATUS_FAILED);
    else if (findings->sources && delivery_check_host(findings->sources, host, &err) < 0)
        note_problem(findings, host, err.text, STATUS_FAILED);
    char *devices = host->devices.gpu_count ? devices_words(&host->devices) : NULL;

    if (devices)
        group_add(&findings->facts, devices, host->name);
    else if (policy_wants_gpus(&request->spec->request.policy))
        note_problem(findings, host, "it has no GPU with a loaded driver", STATUS_FAILED);
    free(devices);
    note_probe(findings, host, probe);
    differences_note(&findings->differences, host, false, probe);
}

static void note_networks(struct findings *findings, const struct claims *claims,
                          const struct run_spec *spec)
{
    struct host **hosts = xcalloc((size_t)claims->count, sizeof(struct host *));
    struct table favoured = {0};
    struct survey survey;
    struct error err;

    for (int i = 0; i < claims->count; i++)
        hosts[i] = claims->items[i].host;
    survey_init(&survey, hosts, claims->count);
    for (int i = 0; i < claims->count; i++) {
        struct network_choice choice = {0};

        if (network_choose(&choice, hosts[i], spec, &survey, &favoured, &err) < 0)
            note_problem(findings, hosts[i], err.text, STATUS_FAILED);
        char *words = choice.reason ? network_choice_words(&choice, spec) : NULL;

        if (words)
            group_add(&findings->facts, words, hosts[i]->name);
        free(words);
        network_choice_clear(&choice);
    }
    survey_clear(&survey);
    table_clear(&favoured, NULL);
    free(hosts);
}

static void print_problems(FILE *out, struct findings *findings, const struct trial *trial)
{
    int pairs = trial_pairs(trial);

    groups_print(out, "", &findings->facts);
    groups_print(out, "", &findings->problems);
    if (differences_print(out, &findings->differences))
        findings->status = MAX(findings->status, STATUS_FAILED);
    if (network_print_obstacles(
            out,
            "Some hosts cannot reach each other, so an MPI job would need another fabric:", trial))
        findings->status = MAX(findings->status, STATUS_FAILED);
    else if (pairs)
        fprintf(out, "The hosts reach each other over TCP (%d path%s tried).\n", pairs,
                plural(pairs));
    if (findings->status == 0)
        fputs("No problem found.\n", out);
}

int findings_print(FILE *out, const struct request *request, const struct claims *claims,
                   const struct host *head, const struct table *replies, const struct trial *trial,
                   const struct sources *sources)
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
        differences_note(&findings.differences, head, true, &own->reply);
    columns_print(out, &table);
    fputc('\n', out);
    note_networks(&findings, claims, request->spec);
    print_problems(out, &findings, trial);
    groups_clear(&findings.problems);
    groups_clear(&findings.facts);
    return findings.status;
}
