#include "client/remains.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/record.h"
#include "transport/protocol/codec.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/path.h"

char *remains_path(const char *id)
{
    CLEANUP_FREE char *folder = record_folder(id);

    return path_from(folder, "remains.json");
}

char *remains_encode(const struct message *message)
{
    return message_to_frame(message, 0, &(struct frame){0});
}

int remains_store(const struct message *message, struct error *err)
{
    CLEANUP_FREE char *folder = record_folder(message->remains.id),
                      *path = remains_path(message->remains.id),
                      *receipts = path_from(folder, RECEIPTS_NAME), *json = remains_encode(message);

    if (message->remains.host_count == 0) {
        unlink(path);
        unlink(receipts);
        rmdir(folder); /* which fails for a detached run's */
        return 0;
    }
    if (path_make_folders(folder, 0700) < 0 || !file_replace(path, json, strlen(json), 0600))
        return fail(err, "cannot write %s, which --fetch needs: %m", path);
    return 0;
}

int remains_load(const char *id, struct message *message, struct error *err)
{
    CLEANUP_FREE char *path = remains_path(id);
    size_t size;
    CLEANUP_FREE char *json = file_read(path, LIMIT_FRAME_BYTES, &size);

    *message = (struct message){0};
    if (json == NULL)
        return fail(err, "cannot read %s: %m", path);
    int result = message_from_frame(&(struct frame){.head = {json, size}}, message, err);

    errno = EINVAL;
    if (result < 0 || message->type != MSG_REMAINS || message->is_reply ||
        strcmp(message->remains.id, id) != 0)
        return fail(err, "%s is damaged", path);
    if (message->remains.version > REMAINS_VERSION)
        return fail(err, "%s was written by a newer muster; use that one", path);
    return 0;
}

bool remains_may_run(const struct remains_message *remains)
{
    for (int i = 0; i < remains->host_count; i++)
        if (remains->hosts[i].may_run || remains->hosts[i].link_socket)
            return true;
    return false;
}

/* Adds the hosts that have something of the run, unless it is still running. */
static void list_hosts(const char *id, struct strv *hosts)
{
    CLEANUP(message_release) struct message message = {0};
    CLEANUP(record_close) struct record record = {.lock = -1};
    struct error ignored;

    if (remains_load(id, &message, &ignored) < 0 ||
        (record_open(&record, id, &ignored) == 0 && record.state == RECORD_RUNNING))
        return;
    for (int i = 0; i < message.remains.host_count; i++)
        if (message.remains.hosts[i].work || message.remains.hosts[i].spool)
            strv_add(hosts, message.remains.hosts[i].name);
}

void remains_print(FILE *out)
{
    CLEANUP(strv_clear) struct strv ids = {0};
    int count = 0;

    record_list(&ids);
    for (int i = 0; i < ids.count; i++) {
        CLEANUP(strv_clear) struct strv hosts = {0};

        list_hosts(ids.items[i], &hosts);
        if (hosts.count == 0)
            continue;
        CLEANUP_FREE char *names =
            scrub_controls(hostnames_fold(hosts.items, hosts.count), '?', "");

        if (count++ == 0)
            fputs("\nRuns with output or results on their hosts, for --fetch:\n", out);
        fprintf(out, "%s  %s\n", ids.items[i], names);
    }
}

void remains_print_json(FILE *out)
{
    CLEANUP(strv_clear) struct strv ids = {0};
    json_t *list = must_have(json_array());

    record_list(&ids);
    for (int i = 0; i < ids.count; i++) {
        CLEANUP(strv_clear) struct strv hosts = {0};

        list_hosts(ids.items[i], &hosts);
        if (hosts.count)
            codec_append(list,
                         json_pack("{ss so}", "id", ids.items[i], "hosts", codec_texts(&hosts)));
    }
    json_dumpf(list, out, JSON_COMPACT);
    json_decref(list);
}
