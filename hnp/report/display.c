#include "hnp/report/display.h"

#include <limits.h>
#include <string.h>

#include "hnp/report/groups.h"
#include "hnp/report/network.h"
#include "hnp/run/plan.h"
#include "mapper/display/display.h"
#include "util/alloc.h"
#include "util/limits.h"
#include "util/status.h"

enum {
    BATCH_BYTES = 64 << 10
};

/* In the order in which they are shown. */
enum display_kind {
    SHOW_ALLOCATION,
    SHOW_EXPLANATION,
    SHOW_NETWORK,
    SHOW_MAP,
    SHOW_DEVEL_MAP,
    SHOW_BINDINGS,
    SHOW_PLANS,
    SHOW_FILES,
    SHOW_NOTHING
};

/* Prints one host's MSG_PLAN as a line of JSON, with the MSG_JOB added as the field "shared". */
static bool display_plan(FILE *out, struct job *job, int host)
{
    if (host == 0)
        job->shown.description = plan_describe(job, AUDIENCE_USER);
    if (job->map->hosts[host].rank_count) {
        CLEANUP_FREE char *json = plan_encode(job, host);

        fprintf(out, "%.*s,\"shared\":%s}\n", (int)strlen(json) - 1, json, job->shown.description);
    }
    return host + 1 < job->map->host_count;
}

/* Job 1 gets the path itself, and job 2 of "map.svg" gets "map.2.svg". */
static void save_svg(struct job *job, const char *path)
{
    const char *dot = strrchr(path, '.');
    int stem = dot && !strchr(dot, '/') ? (int)(dot - path) : (int)strlen(path);
    CLEANUP_FREE char *name =
        job->spawned ? xasprintf("%.*s.%d%s", stem, path, job->number, path + stem) : xstrdup(path);
    struct text text;

    display_svg(text_open(&text), job->map, job->number);
    CLEANUP_FREE char *svg = text_close(&text);
    if (text.size < LIMIT_FRAME_BYTES - PATH_MAX * 8)
        peer_send(&job->request->client.peer,
                  &(struct message){.type = MSG_SAVE, .data = {svg, text.size}, .text = {name}});
    else
        job_refuse(job, STATUS_REFUSED,
                   "the picture for --map-svg would pass %d MiB; use --display-map",
                   LIMIT_FRAME_BYTES >> 20);
}

static void display_manifest(FILE *out, const char *verb, const struct manifest *manifest)
{
    long long bytes = 0;
    int files = 0;

    for (const struct file_entry *at = manifest->entries; at < manifest->entries + manifest->count;
         at++) {
        if (at->type != TYPE_FILE)
            continue;
        fprintf(out, "%12lld  %s%s\n", at->size, at->source,
                at->flags & FILE_IS_GLIBC ? "  (only where glibc is too old)" : "");
        files += !(at->flags & FILE_IS_GLIBC);
        bytes += at->flags & FILE_IS_GLIBC ? 0 : at->size;
    }
    if (manifest->count)
        fprintf(out, "%12lld  bytes in %d file%s to %s\n", bytes, files, plural(files), verb);
}

/* With --display-plan the output must be only JSON, so no files are listed. */
static void display_files(FILE *out, const struct job *job)
{
    if (job->request->spec->display.plan)
        return;
    display_manifest(out, "preload", &job->sources->preloads.manifest);
    display_manifest(out, "ship", &job->sources->shipped.manifest);
}

/* Returns whether that display has another part. */
static bool display_part(FILE *out, struct job *job, enum display_kind kind, int part)
{
    const struct display_options *wanted = &job->request->spec->display;

    if (kind == SHOW_ALLOCATION && wanted->allocation)
        return display_allocation(out, job->map, job->number, part);
    if (kind == SHOW_EXPLANATION && wanted->explain)
        return display_explain(out, job->map, job->number, part);
    if (kind == SHOW_NETWORK && wanted->explain)
        network_explain(out, job);
    if (kind == SHOW_MAP && wanted->map)
        return display_map(out, job->map, job->number, part);
    if (kind == SHOW_DEVEL_MAP && wanted->devel_map)
        return display_devel_map(out, job->map, job->number, part);
    if (kind == SHOW_BINDINGS && wanted->bindings)
        return display_bindings(out, job->map, job->number, part);
    if (kind == SHOW_PLANS && wanted->plan)
        return display_plan(out, job, part);
    if (kind == SHOW_FILES && job->request->spec->dry_run && job->sources)
        display_files(out, job);
    return false;
}

bool display_more(struct job *job)
{
    struct client_ref *client = &job->request->client;
    struct display_progress *shown = &job->shown;

    while (shown->kind != SHOW_NOTHING && !client->lost) {
        struct text text;

        /* The first batch never waits, so a job that shows little or nothing is not held up. */
        if ((shown->kind || shown->part) && !client_await_room(client))
            return false;
        FILE *out = text_open(&text);

        while (shown->kind != SHOW_NOTHING && ftell(out) < BATCH_BYTES) {
            shown->part = display_part(out, job, shown->kind, shown->part) ? shown->part + 1 : 0;
            shown->kind += shown->part == 0;
        }
        client_print(client, FRAME_STDOUT, &text);
    }
    return true;
}

void display_job(struct job *job)
{
    const char *svg_path = job->request->spec->display.svg_path;

    if (job->map->note)
        client_say(&job->request->client, "%s", job->map->note);
    display_more(job);
    if (svg_path)
        save_svg(job, svg_path);
}

void display_notes(const struct job *job)
{
    struct client_ref *client = &job->request->client;
    CLEANUP(groups_clear) struct groups notes = {0};

    for (const struct job_host *at = job->hosts; at < job->hosts + job->map->host_count; at++)
        for (int i = 0; i < at->notes.count; i++)
            group_add(&notes, at->notes.items[i], at->host->name);
    for (int i = 0; i < notes.keys.count; i++) {
        const char *note = notes.keys.items[i];

        if (client_is_news(client, note))
            client_say(client, "%s: %s", format_hosts(table_get(&notes.hosts, note)).text, note);
    }
}

void display_unbound(struct job *job, const struct host *host)
{
    const struct display_options *shown = &job->request->spec->display;

    if (shown->map || shown->bindings || shown->devel_map || shown->explain || shown->plan ||
        shown->svg_path)
        client_say(
            &job->request->client,
            "%s: another run has just taken CPUs of this map, so the ranks there run unbound",
            host->name);
}
