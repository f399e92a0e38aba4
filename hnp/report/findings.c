#include "hnp/report/findings.h"

#include <string.h>
#include <sys/param.h>

#include "hnp/files/delivery.h"
#include "hnp/hosts/secrets.h"
#include "hnp/report/columns.h"
#include "hnp/report/differences.h"
#include "hnp/report/groups.h"
#include "hnp/report/network.h"
#include "hnp/run/visible_gpus.h"
#include "mapper/policy/merge.h"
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

static bool may_run_on(const struct host_list *list, const struct host *host)
{
    for (int i = 0; list && i < list->count; i++)
        if (strcmp(list->entries[i].name, host->name) == 0)
            return true;
    return list == NULL;
}

static int gpus_for_a_rank(const struct map_policy *policy)
{
    return MAX(policy->gpus_per_rank.value, policy_wants_gpus(policy));
}

/* The most GPUs that one rank on the host may want. */
static int gpus_wanted(const struct map_request *request, const struct host *host)
{
    int most = request->program_count ? 0 : gpus_for_a_rank(&request->policy);

    for (int i = 0; i < request->program_count; i++) {
        struct map_policy policy = program_policy(request, i);

        if (gpus_for_a_rank(&policy) > most &&
            may_run_on(program_list(request, &request->programs[i]), host))
            most = gpus_for_a_rank(&policy);
    }
    return most;
}

static void note_gpus(struct findings *findings, const struct host *host,
                      const struct run_spec *spec)
{
    CLEANUP(devices_clear) struct devices devices = {0};
    struct error problem;

    visible_gpus_find(&devices, host, spec);
    int usable = devices_usable_gpus(&devices), wanted = gpus_wanted(&spec->request, host);

    if (devices.gpu_count)
        group_take(&findings->facts, devices_words(&devices), host->name);
    if (usable >= wanted)
        return;
    if (devices.gpu_count == 0)
        error_set(&problem, "it has no GPU with a loaded driver; load one, or leave it out");
    else if (usable == 0)
        error_set(&problem,
                  "none of its GPUs may be used; check %s, and the access to their device files",
                  gpu_vendor_variables(devices.vendor)[0]);
    else
        error_set(&problem, "a rank needs %d GPUs, and it has only %d to use", wanted, usable);
    note_problem(findings, host, problem.text, STATUS_FAILED);
}

static bool gives_directory(const struct run_spec *spec)
{
    return spec->mirrors || run_starts_in_work(spec);
}

static const char *describe_directory(const struct run_spec *spec,
                                      const struct check_reply *checked)
{
    if (checked->lacks_directory || !gives_directory(spec))
        return presence(checked->lacks_directory || checked->fallback);
    return spec->mounts ? "mounted" : "sent";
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
        columns_add(table, "%s", describe_directory(request->spec, checked));
    }
    if (checked->fallback && !gives_directory(request->spec))
        group_take(&findings->facts,
                   xasprintf("it lacks %s, so ranks start in %s; --sync would send it",
                             request->spec->cwd, checked->fallback),
                   host->name);
    struct error err;

    if (findings->sources && findings->sources->has_failed)
        note_problem(findings, host, findings->sources->err.text, STATUS_FAILED);
    else if (findings->sources && findings->sources->listing.refusal && checked->fallback)
        note_problem(findings, host, findings->sources->listing.refusal, STATUS_FAILED);
    else if (findings->sources && delivery_check_host(findings->sources, host, &err) < 0)
        note_problem(findings, host, err.text, STATUS_FAILED);
    note_gpus(findings, host, request->spec);
    for (int i = 0; i < checked->problems.count; i++)
        note_problem(findings, host, checked->problems.items[i], STATUS_FAILED);
    differences_note(&findings->differences, host, false, checked);
}

static void note_interfaces(struct findings *findings, const struct claims *claims,
                            const struct run_spec *spec)
{
    struct error err;

    for (int i = 0; i < claims->count; i++)
        if (network_check_iface(spec, claims->items[i].host, &err) < 0)
            note_problem(findings, claims->items[i].host, err.text, STATUS_FAILED);
}

static void print_problems(FILE *out, struct findings *findings,
                           const struct network_search *search)
{
    groups_print(out, "", &findings->facts);
    groups_print(out, "", &findings->problems);
    if (differences_print(out, &findings->differences))
        findings->status = MAX(findings->status, STATUS_FAILED);
    if (network_print_check(out, search))
        findings->status = MAX(findings->status, STATUS_FAILED);
    if (findings->status == 0)
        fputs("No problem found.\n", out);
}

int findings_print(FILE *out, const struct request *request, const struct claims *claims,
                   const struct host *head, const struct table *replies,
                   const struct network_search *search, const struct sources *sources)
{
    struct findings findings = {.sources = sources};
    struct columns table =
        columns_new("HOST REACHED LINK LOGIN CORES ARCH PROGRAM LIBRARIES DIRECTORY");
    const struct message *own = head ? table_get(replies, head->name) : NULL;
    bool keeps_secrets = false;

    for (int i = 0; i < claims->count; i++) {
        add_host(&table, request, claims->items[i].host,
                 table_get(replies, claims->items[i].host->name), &findings);
        columns_end_row(&table);
    }
    if (own)
        differences_note(&findings.differences, head, true, &own->checked);
    columns_print(out, &table);
    fputc('\n', out);
    note_interfaces(&findings, claims, request->spec);
    for (int i = 0; i < claims->count && !keeps_secrets; i++)
        keeps_secrets = secrets_are_kept_from(request->spec, claims->items[i].host);
    if (keeps_secrets)
        secrets_print(out, "", request->spec);
    print_problems(out, &findings, search);
    groups_clear(&findings.problems);
    groups_clear(&findings.facts);
    return findings.status;
}
