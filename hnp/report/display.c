#include "hnp/report/display.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "hnp/hosts/secrets.h"
#include "hnp/report/facts.h"
#include "hnp/report/groups.h"
#include "hnp/report/network.h"
#include "hnp/run/plan.h"
#include "hnp/run/spawn_keys.h"
#include "mapper/display/display.h"
#include "util/alloc.h"
#include "util/limits.h"
#include "util/status.h"

enum {
    BATCH_BYTES = 64 << 10
};

static const double SECONDS_BETWEEN_PICTURES = 1;

/* In the order in which they are shown. */
enum display_kind {
    SHOW_TOPOLOGY,
    SHOW_CPUS,
    SHOW_ALLOCATION,
    SHOW_EXPLANATION,
    SHOW_NETWORK,
    SHOW_SECRETS,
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

/* The caller clears the result with clear_view(). */
static struct map_view view_of(const struct job *job, const struct map *map, int number)
{
    const struct spawn_message *spawn = &job->spawn.spawn;
    const struct job *parent = job->spawned ? run_find_job(job->run, job->spawn.from.job) : NULL;
    struct map_view view = {map, number, .hosts = &job->request->spec->display.hosts};

    if (job->spawned)
        view.parent = xstrdup(parent ? format_rank(parent, job->spawn.from.rank).text
                                     : "a rank that has ended");
    for (int i = 0; job->spawned && i < spawn->program_count; i++) {
        strv_take(&view.programs,
                  scrub_controls(xstrdup(spawn->programs[i].argv.items[0]), '?', ""));
        strv_take(&view.keys, scrub_controls(spawn_keys_for_map(&spawn->programs[i]), ' ', ""));
        view.is_soft |= job->spec.programs[i].soft.count > 0;
    }
    return view;
}

static void clear_view(struct map_view *view)
{
    free((char *)view->parent);
    strv_clear(&view->programs);
    strv_clear(&view->keys);
}

/* Closes `text`, and has the client save it: with the `infix` "2", "map.svg" becomes "map.2.svg".
 * Returns false if it is too large. */
static bool save_picture(struct request *request, const char *infix, struct text *text)
{
    const char *path = request->spec->display.svg_path, *dot = strrchr(path, '.');
    int stem = dot && !strchr(dot, '/') ? (int)(dot - path) : (int)strlen(path);
    CLEANUP_FREE char *name =
        infix ? xasprintf("%.*s.%s%s", stem, path, infix, path + stem) : xstrdup(path);
    CLEANUP_FREE char *svg = text_close(text);

    if (text->size >= LIMIT_FRAME_BYTES - PATH_MAX * 8)
        return false;
    peer_send(&request->client.peer,
              &(struct message){.type = MSG_SAVE, .data = {svg, text->size}, .text = {name}});
    return true;
}

static bool save_job_picture(const struct job *job, const struct map_view *view)
{
    CLEANUP_FREE char *number = job->spawned ? xasprintf("%d", view->job) : NULL;
    struct text text;

    display_svg(text_open(&text), view);
    return save_picture(job->request, number, &text);
}

/* A restart begins the picture anew. Until a job is spawned, the first one's shows the whole run.
 */
static void add_to_run_picture(const struct job *job)
{
    struct run_picture *picture = &job->run->picture;

    if (!job->spawned)
        run_map_clear(&picture->jobs);
    run_map_add(&picture->jobs, job->map, job->number, basename(job_argv(job)->items[0]));
    picture->is_stale = job->spawned;
}

void display_run(struct run *run, bool at_once)
{
    struct run_picture *picture = &run->picture;
    struct context *context = run->request.context;
    struct text text;

    if (!picture->is_stale ||
        (!at_once && !context_is_due(context, picture->saved_at + SECONDS_BETWEEN_PICTURES)))
        return;
    picture->is_stale = false;
    picture->saved_at = context->now;
    run_map_draw(text_open(&text), &picture->jobs);
    if (!save_picture(&run->request, "all", &text) &&
        client_is_news(&run->request.client, "run picture"))
        client_say(&run->request.client,
                   "the picture of the whole run would pass %d MiB, so it lacks the later jobs",
                   LIMIT_FRAME_BYTES >> 20);
}

static void display_manifest(FILE *out, const char *verb, const struct manifest *manifest)
{
    long long bytes = 0;
    int files = 0;

    for (const struct file_entry *at = manifest->entries; at < manifest->entries + manifest->count;
         at++) {
        if (at->type != TYPE_FILE || (at->flags & FILE_IS_SHIPPED))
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
    for (int i = 0; i < job->sources->listing.notes.count; i++)
        client_say(&job->request->client, "%s", job->sources->listing.notes.items[i]);
    display_manifest(out, "sync", &job->sources->listing.files.manifest);
    display_manifest(out, "preload", &job->sources->preloads.manifest);
    display_manifest(out, "ship", &job->sources->shipped.manifest);
}

static void explain_secrets(FILE *out, const struct job *job)
{
    bool is_any_kept = false;

    for (int i = 0; !is_any_kept && i < job->map->host_count; i++)
        is_any_kept = job->map->hosts[i].rank_count &&
                      secrets_are_kept_from(job->request->spec, job->hosts[i].host);
    if (is_any_kept)
        secrets_print(out, "  ", job->request->spec);
}

/* NULL unless that kind is wanted, and needs nothing but the map. */
static map_display *display_of(const struct display_options *wanted, enum display_kind kind)
{
    map_display *map = wanted->is_parseable ? display_map_xml : display_map;
    map_display *allocation = wanted->is_parseable ? display_allocation_xml : display_allocation;
    map_display *const displays[SHOW_NOTHING] = {
        [SHOW_TOPOLOGY] = wanted->topology ? display_topology : NULL,
        [SHOW_CPUS] = wanted->cpus ? display_cpus : NULL,
        [SHOW_ALLOCATION] = wanted->allocation ? allocation : NULL,
        [SHOW_EXPLANATION] = wanted->explain ? display_explain : NULL,
        [SHOW_MAP] = wanted->map ? map : NULL,
        [SHOW_DEVEL_MAP] = wanted->devel_map ? display_devel_map : NULL,
        [SHOW_BINDINGS] = wanted->bindings ? display_bindings : NULL,
    };

    return displays[kind];
}

/* Returns whether that display has another part. */
static bool display_part(FILE *out, struct job *job, const struct map_view *view,
                         enum display_kind kind, int part)
{
    const struct display_options *wanted = &job->request->spec->display;

    if (display_of(wanted, kind))
        return display_of(wanted, kind)(out, view, part);
    if (kind == SHOW_NETWORK && wanted->explain)
        network_explain(out, job);
    if (kind == SHOW_SECRETS && wanted->explain)
        explain_secrets(out, job);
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
        CLEANUP(clear_view) struct map_view view = view_of(job, job->map, job->number);

        while (shown->kind != SHOW_NOTHING && ftell(out) < BATCH_BYTES) {
            shown->part =
                display_part(out, job, &view, shown->kind, shown->part) ? shown->part + 1 : 0;
            shown->kind += shown->part == 0;
        }
        client_print(client, FRAME_STDOUT, &text);
    }
    return true;
}

void display_job(struct job *job)
{
    if (job->map->note)
        client_say(&job->request->client, "%s", job->map->note);
    display_more(job);
    if (job->request->spec->display.svg_path == NULL)
        return;
    CLEANUP(clear_view) struct map_view view = view_of(job, job->map, job->number);

    add_to_run_picture(job);
    if (!save_job_picture(job, &view))
        job_refuse(job, STATUS_REFUSED,
                   "the picture for --map-svg would pass %d MiB; use --display-map",
                   LIMIT_FRAME_BYTES >> 20);
}

/* Whether a display for people shows where the ranks go. */
static bool shows_ranks(const struct display_options *wanted)
{
    return (wanted->map && !wanted->is_parseable) || wanted->bindings || wanted->devel_map ||
           wanted->explain;
}

bool display_wants_refusals(const struct job *job)
{
    const struct display_options *wanted = &job->request->spec->display;

    return shows_ranks(wanted) || wanted->allocation || wanted->cpus || wanted->topology ||
           wanted->svg_path;
}

/* Only muster's own layout can say that a map is partial, so it stands in for the others. */
void display_refusal(struct job *job, const struct map *partial)
{
    struct display_options wanted = job->request->spec->display;
    CLEANUP(clear_view) struct map_view view = view_of(job, partial, job->run->last_job + 1);
    struct text text;
    FILE *out = text_open(&text);

    for (enum display_kind kind = 0; kind < SHOW_MAP; kind++)
        for (int part = 0;
             display_of(&wanted, kind) && display_of(&wanted, kind)(out, &view, part);)
            part++;
    for (int part = 0; shows_ranks(&wanted) && display_map(out, &view, part);)
        part++;
    client_print(&job->request->client, FRAME_STDOUT, &text);
    if (wanted.svg_path)
        save_job_picture(job, &view);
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
