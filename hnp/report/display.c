#include "hnp/report/display.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "hnp/report/groups.h"
#include "hnp/report/network.h"
#include "hnp/run/plan.h"
#include "mapper/display/display.h"
#include "util/limits.h"
#include "util/status.h"

/* Each line is the wire's own text of the plan, with that of the description as one more field. */
static void display_plans(FILE *out, const struct job *job)
{
    char *shared = plan_describe(job, AUDIENCE_USER);

    for (int i = 0; i < job->map->host_count; i++) {
        if (job->map->hosts[i].rank_count == 0)
            continue;
        char *json = plan_encode(job, i);
        fprintf(out, "%.*s,\"shared\":%s}\n", (int)strlen(json) - 1, json, shared);
        free(json);
    }
    free(shared);
}

/* Job 1 gets the path itself, and job 2 of "map.svg" gets "map.2.svg". */
static void save_svg(struct job *job, const char *path)
{
    const char *dot = strrchr(path, '.');
    int stem = dot && !strchr(dot, '/') ? (int)(dot - path) : (int)strlen(path);
    char *name =
        job->spawned ? xasprintf("%.*s.%d%s", stem, path, job->number, path + stem) : xstrdup(path);
    struct text text;

    display_svg(text_open(&text), job->map, job->number);
    char *svg = text_close(&text);
    if (text.size < LIMIT_FRAME_BYTES - PATH_MAX * 8)
        client_tell(&job->request->client,
                    &(struct message){.type = MSG_SAVE, .data = {svg, text.size}, .text = {name}});
    else
        job_refuse(job, STATUS_REFUSED,
                   "the picture for --map-svg would pass %d MiB; use --display-map",
                   LIMIT_FRAME_BYTES >> 20);
    free(svg);
    free(name);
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

/* Whoever asks for plans wants nothing but JSON. */
static void display_files(FILE *out, const struct job *job)
{
    if (job->request->spec->display.plan)
        return;
    display_manifest(out, "preload", &job->sources->preloads.manifest);
    display_manifest(out, "ship", &job->sources->shipped.manifest);
}

void display_job(struct job *job)
{
    const struct display_options *wanted = &job->request->spec->display;
    struct text text;
    FILE *out = text_open(&text);

    if (job->map->note)
        client_say(&job->request->client, "%s", job->map->note);
    if (wanted->allocation)
        display_allocation(out, job->map, job->number);
    if (wanted->explain) {
        display_explain(out, job->map, job->number);
        network_explain(out, job);
    }
    if (wanted->map)
        display_map(out, job->map, job->number);
    if (wanted->devel_map)
        display_devel_map(out, job->map, job->number);
    if (wanted->bindings)
        display_bindings(out, job->map, job->number);
    if (wanted->plan)
        display_plans(out, job);
    if (job->request->spec->dry_run && job->sources)
        display_files(out, job);
    client_print(&job->request->client, FRAME_STDOUT, &text);
    if (wanted->svg_path)
        save_svg(job, wanted->svg_path);
}

void display_notes(const struct job *job)
{
    struct client_ref *client = &job->request->client;
    struct groups notes = {0};

    for (const struct job_host *at = job->hosts; at < job->hosts + job->map->host_count; at++)
        for (int i = 0; i < at->notes.count; i++)
            group_add(&notes, at->notes.items[i], at->host->name);
    for (int i = 0; i < notes.keys.count; i++) {
        const char *note = notes.keys.items[i];

        if (client_is_news(client, note))
            client_say(client, "%s: %s", format_hosts(table_get(&notes.hosts, note)).text, note);
    }
    groups_clear(&notes);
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
