#include "hnp/commands/purge.h"

#include <stdlib.h>

#include "hnp/base/format.h"
#include "hnp/report/groups.h"
#include "util/status.h"

enum {
    MOST_LINES = 4 /* under each heading, without --verbose */
};

struct host_purge {
    struct purge *purge;
    struct host *host;
    struct call call;
    struct message reply;
    bool is_well; /* it has answered all that it was asked */
};

static const char *const headings[SPARED_COUNT] = {
    [SPARED_IN_USE] = "Spared, in use by a run or a standing cluster:",
    [SPARED_RESULTS] = "Spared, may hold results that have not come home:",
    [SPARED_RECORDS] = "Spared, the records of runs:",
    [SPARED_INSTALLED] = "Spared, named by --daemon-path:",
    [SPARED_UNSURE] = "Spared, since no lock there can tell whether a run uses it:",
    [SPARED_UNKNOWN] = "Spared, unknown to this version of muster:",
    [SPARED_FAILED] = "muster: cannot remove these; check their permissions and mounts:",
};

static void on_reply(void *owner, const struct message *reply)
{
    struct host_purge *asked = owner;

    asked->purge->open_calls--;
    asked->is_well = reply->status == REPLY_OK;
    if (asked->is_well && asked->purge->has_asked_keepers)
        message_copy(reply, &asked->reply);
    context_wake(asked->host->context);
}

static void ask_hosts(struct purge *purge, struct request *request)
{
    for (struct host_purge *at = purge->hosts; at < purge->hosts + purge->count; at++) {
        if (!(at->is_well &= at->host->state == HOST_UP))
            continue;
        purge->open_calls++;
        call(&at->call,
             purge->has_asked_keepers ? &keepers_open(&request->keepers, at->host)->peer
                                      : &at->host->daemon,
             &(struct message){.type = MSG_PURGE, .purge = purge->message}, NO_DEADLINE, on_reply,
             at);
    }
}

/* Clears the groups. */
static void print_section(struct request *request, enum frame_kind stream, const char *heading,
                          struct groups *groups)
{
    int count = groups->keys.count;
    int shown = request->spec->verbose || count <= MOST_LINES + 1 ? count : MOST_LINES;
    struct text text;

    if (count == 0)
        return;
    fprintf(text_open(&text), "%s\n", heading);
    for (char **key = groups->keys.items; key < groups->keys.items + shown; key++) {
        struct label hosts = format_hosts(table_get(&groups->hosts, *key));
        CLEANUP_FREE char *plain = scrub_controls(xstrdup(*key), '?', "");

        fprintf(text.file, "  %s: %s\n", hosts.text, plain);
    }
    if (shown < count)
        fprintf(text.file, "  and %d more, which --verbose lists\n", count - shown);
    client_print(&request->client, stream, &text);
    groups_clear(groups);
}

static void print_freed(struct request *request, const struct strv *hosts, long long kib)
{
    bool is_large = kib >= 1 << 20;
    struct text text;

    fprintf(text_open(&text), "Freed %.1f %s on %s.\n",
            (double)kib / (is_large ? 1 << 20 : 1 << 10), is_large ? "GiB" : "MiB",
            format_hosts(hosts).text);
    client_print(&request->client, FRAME_STDOUT, &text);
}

static void report(const struct purge *purge, struct request *request)
{
    CLEANUP(strv_clear) struct strv purged = {0}, missed = {0};
    struct groups spared[SPARED_COUNT] = {0}, problems = {0};
    long long kib = 0;

    for (const struct host_purge *at = purge->hosts; at < purge->hosts + purge->count; at++) {
        const struct purge_reply *reply = &at->reply.purged;
        const struct host *host = at->host;

        strv_add(at->is_well ? &purged : &missed, host->name);
        if (!at->is_well)
            group_add(&problems, host->problem ? host->problem : "its keeper ended", host->name);
        for (int i = 0; i < reply->spared_count; i++)
            group_add(&spared[reply->spared[i].reason], reply->spared[i].path, host->name);
        kib += reply->freed_kib;
    }
    if (missed.count || spared[SPARED_FAILED].keys.count)
        request_set_status(request, missed.count ? STATUS_HOST_LOST : STATUS_FAILED);
    if (purged.count)
        print_freed(request, &purged, kib);
    for (int i = 0; i < SPARED_COUNT; i++)
        print_section(request, i == SPARED_FAILED ? FRAME_STDERR : FRAME_STDOUT, headings[i],
                      &spared[i]);
    CLEANUP_FREE char *heading =
        xasprintf("muster: %d host%s not purged:", missed.count, plural(missed.count));

    print_section(request, FRAME_STDERR, heading, &problems);
}

/* Hosts may share the copy of muster that their daemons run from. So all the daemons let go of it
 * before any keeper looks who uses it. */
bool purge_advance(struct purge *purge, struct request *request, struct claims *claims)
{
    if (purge->hosts == NULL) {
        if (!claims_await(claims, &request->client, request->since))
            return true;
        for (int i = 0; i < claims->count; i++)
            *APPEND(purge->hosts, purge->count) =
                (struct host_purge){purge, claims_host(claims, i), .is_well = true};
        ask_hosts(purge, request);
    }
    if (purge->open_calls == 0 && !purge->has_asked_keepers) {
        purge->has_asked_keepers = true;
        ask_hosts(purge, request);
    }
    if (purge->open_calls == 0)
        report(purge, request);
    return purge->open_calls > 0;
}

void purge_clear(struct purge *purge)
{
    for (int i = 0; i < purge->count; i++) {
        call_cancel(&purge->hosts[i].call);
        message_release(&purge->hosts[i].reply);
    }
    free(purge->hosts);
}
