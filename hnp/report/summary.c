#include "hnp/report/summary.h"

#include <string.h>

#include "hnp/report/columns.h"
#include "hnp/report/facts.h"
#include "hnp/report/groups.h"
#include "util/alloc.h"

enum {
    LONGEST_COMMAND = 60
};

/* The cells that follow the host's name, separated by spaces. The caller frees the result. */
static char *describe_host(const struct host *host, const struct requests *requests)
{
    bool linked = host->link && host->state == HOST_UP;

    return xasprintf("%s %d %d %s", host_state_name(host), host_slots(host, requests), host->in_use,
                     linked ? host->context->io.kind(host->link) : "-");
}

/* Hosts with the same cells share a row. */
static void print_hosts(FILE *out, const struct requests *requests)
{
    const struct registry *registry = requests->registry;
    struct columns table = columns_new("HOSTS STATE SLOTS USED LINK");
    struct groups rows = {0}, problems = {0};

    for (int i = 0; i < registry->count; i++) {
        const struct host *host = registry->hosts[i];

        if (!host_is_shown(host))
            continue;
        group_take(&rows, describe_host(host, requests), host->name);
        if (host->problem)
            group_add(&problems, host->problem, host->name);
    }
    for (int i = 0; i < rows.keys.count; i++) {
        columns_add(&table, "%s", format_hosts(table_get(&rows.hosts, rows.keys.items[i])).text);
        strv_split(&table.cells, rows.keys.items[i], " ");
    }
    columns_print(out, &table);
    groups_print(out, "", &problems);
    groups_clear(&rows);
    groups_clear(&problems);
}

static void add_run(struct columns *table, const struct run *run)
{
    const struct request *request = &run->request;
    const struct registry *registry = request->list->registry;
    const struct job *first = TAILQ_FIRST(&run->jobs);
    CLEANUP_FREE char *command = strv_join(&request->spec->programs[0].argv, " ");
    long age = (long)(request->context->now - request->since);
    CLEANUP(strv_clear) struct strv hosts = {0};
    int ranks = 0;

    for (int i = 0; i < run->ledger.count; i++) {
        ranks += run->ledger.hosts[i].in_use;
        if (run->ledger.hosts[i].in_use)
            strv_add(&hosts, registry->hosts[i]->name);
    }
    columns_add(table, "%s", run->id);
    columns_add(table, "%s",
                request->stopped        ? "stopped"
                : run->attempts.awaited ? "waiting"
                : first                 ? job_state_name(first)
                : request->closing      ? "ending"
                                        : "queued");
    columns_add(table, "%ld:%02ld:%02ld", age / 3600, age / 60 % 60, age % 60);
    columns_add(table, "%d", ranks);
    columns_add(table, "%s", hosts.count ? format_hosts(&hosts).text : "-");

    columns_add(table, "%.*s%s", LONGEST_COMMAND, command,
                strlen(command) > LONGEST_COMMAND ? "..." : "");
}

void summary_print(FILE *out, const struct requests *requests)
{
    struct columns runs = columns_new("RUN STATE AGE RANKS HOSTS COMMAND");

    fputc('\n', out);
    print_hosts(out, requests);
    fputc('\n', out);
    EACH (request, &requests->all)
        if (run_of(request))
            add_run(&runs, run_of(request));
    bool is_idle = runs.cells.count == runs.count;
    columns_print(out, &runs);
    fputs(is_idle ? "No run is active.\n"
                  : "\nWith -v: each rank's state, and who waits for whom.\n",
          out);
}
