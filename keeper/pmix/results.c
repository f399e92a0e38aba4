/* Completes upcalls, each through its own type of callback. */
#include <stdlib.h>
#include <string.h>

#include "keeper/pmix/group_info.h"
#include "keeper/pmix/library.h"
#include "keeper/pmix/upcalls.h"
#include "util/alloc.h"

static const pmix_status_t statuses[REPLY_STATUS_COUNT] = {
    [REPLY_OK] = PMIX_SUCCESS,
    [REPLY_FAILED] = PMIX_ERROR,
    [REPLY_NOT_FOUND] = PMIX_ERR_NOT_FOUND,
    [REPLY_DUPLICATE] = PMIX_ERR_DUPLICATE_KEY,
    [REPLY_TIMEOUT] = PMIX_ERR_TIMEOUT,
    [REPLY_LOST] = PMIX_ERR_UNREACH,
};

static char *copy_data(struct bytes data)
{
    return data.size ? xmemdup(data.start, data.size) : NULL;
}

static void complete_data(const struct upcall *upcall, const struct message *reply)
{
    char *data = copy_data(reply->data);

    upcall->done.data(statuses[reply->status], data, reply->data.size, upcall->token, free, data);
}

static void complete_lookup(const struct upcall *upcall, const struct message *reply)
{
    size_t count = (size_t)reply->found.entry_count;
    CLEANUP_FREE pmix_pdata_t *found = xcalloc(count + 1, sizeof *found);

    for (size_t i = 0; i < count; i++) {
        const struct entry *entry = &reply->found.entries[i];

        found[i].proc = proc_named(entry->job ? entry->job : "", (pmix_rank_t)entry->rank);
        snprintf(found[i].key, sizeof found[i].key, "%s", entry->key);
        value_decode(entry->value, &found[i].value);
    }
    upcall->done.lookup(statuses[reply->status], found, count, upcall->token);
    for (size_t i = 0; i < count; i++)
        value_release(&found[i].value);
}

static void complete_spawn(const struct upcall *upcall, const struct message *reply)
{
    bool started = reply->status == REPLY_OK && reply->spawned.job;
    pmix_proc_t job = proc_named(started ? reply->spawned.job : "", 0);

    upcall->done.spawn(started ? PMIX_SUCCESS : PMIX_ERR_JOB_FAILED_TO_LAUNCH, job.nspace,
                       upcall->token);
}

static void release_list(void *list)
{
    info_clear(list);
    free(list);
}

static void describe_group(struct info_list *info, const struct collective_message *group,
                           const struct message *reply)
{
    pmix_proc_t *members = xcalloc((size_t)group->member_count + 1, sizeof *members);

    for (int i = 0; i < group->member_count; i++) {
        int rank = group->members[i].rank;

        members[i] = proc_named(group->members[i].job,
                                rank == EVERY_RANK ? PMIX_RANK_WILDCARD : (pmix_rank_t)rank);
    }
    info_take_array(info, PMIX_GROUP_MEMBERSHIP, PMIX_PROC, members, (size_t)group->member_count);
    info_add(info, PMIX_GROUP_CONTEXT_ID, PMIX_SIZE)->data.size = (size_t)reply->joined.context_id;
    if (reply->data.size > 0 && !group_info_read(reply->data, info))
        info_add(info, PMIX_GROUP_ENDPT_DATA, PMIX_BYTE_OBJECT)->data.bo =
            (pmix_byte_object_t){copy_data(reply->data), reply->data.size};
}

static void complete_group(const struct upcall *upcall, const struct message *reply)
{
    const struct collective_message *group = &upcall->message.collective;
    struct info_list *info = xcalloc(1, sizeof *info);

    if (group->kind == COLLECTIVE_GROUP_CONSTRUCT && reply->status == REPLY_OK)
        describe_group(info, group, reply);
    upcall->done.info(statuses[reply->status], info->items, info->count, upcall->token,
                      release_list, info);
}

/* muster defines no process sets: MPI's own two are the library's. */
static void complete_query(const struct upcall *upcall, const struct message *reply)
{
    struct info_list *info = xcalloc(1, sizeof *info);
    pmix_status_t status = statuses[reply->status];
    for (int i = 0; i < upcall->queries.count && reply->text.text; i++) {
        const char *key = upcall->queries.items[i];
        if (strcmp(key, PMIX_QUERY_NUM_PSETS) == 0)
            info_add(info, key, PMIX_SIZE)->data.size = 0;
        else
            info_add_string(info, key, strcmp(key, PMIX_QUERY_NAMESPACES) ? "" : reply->text.text);
    }
    if (status == PMIX_SUCCESS && upcall->is_partial)
        status = PMIX_QUERY_PARTIAL_SUCCESS;
    upcall->done.info(status, info->items, info->count, upcall->token, release_list, info);
}

static bool is_collective(const struct upcall *upcall, enum collective_kind kind)
{
    return upcall->message.type == MSG_COLLECTIVE && upcall->message.collective.kind == kind;
}

void upcall_complete(struct upcall *upcall, const struct message *reply)
{
    enum message_type type = upcall->message.type;

    library_set_alarm(true);
    if (type == MSG_FETCH || is_collective(upcall, COLLECTIVE_FENCE))
        complete_data(upcall, reply);
    else if (is_collective(upcall, COLLECTIVE_GROUP_CONSTRUCT) ||
             is_collective(upcall, COLLECTIVE_GROUP_DESTRUCT))
        complete_group(upcall, reply);
    else if (type == MSG_LOOKUP)
        complete_lookup(upcall, reply);
    else if (type == MSG_LIST_JOBS)
        complete_query(upcall, reply);
    else if (type == MSG_SPAWN)
        complete_spawn(upcall, reply);
    else if (upcall->done.status)
        upcall->done.status(statuses[reply->status], upcall->token);
    library_set_alarm(false);
    upcall_free(upcall);
}

void upcall_complete_with(struct upcall *upcall, enum reply_status status)
{
    struct message reply = message_reply(upcall->message.type, 0);

    reply.status = status;
    upcall_complete(upcall, &reply);
}
