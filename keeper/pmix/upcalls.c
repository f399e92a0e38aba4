#include "keeper/pmix/upcalls.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "keeper/pmix/group_info.h"
#include "keeper/pmix/log.h"
#include "keeper/pmix/spawn.h"
#include "util/alloc.h"
#include "util/limits.h"

static struct {
    pthread_mutex_t lock;
    TAILQ_HEAD(, upcall) upcalls;
    int wakeup;
} queue = {PTHREAD_MUTEX_INITIALIZER, TAILQ_HEAD_INITIALIZER(queue.upcalls), -1};

int upcalls_open(void)
{
    queue.wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return queue.wakeup;
}

struct upcall *upcalls_next(void)
{
    pthread_mutex_lock(&queue.lock);
    struct upcall *upcall = TAILQ_FIRST(&queue.upcalls);
    if (upcall)
        TAILQ_REMOVE(&queue.upcalls, upcall, siblings);
    if (upcall && TAILQ_EMPTY(&queue.upcalls))
        eventfd_read(queue.wakeup, &(eventfd_t){0});
    pthread_mutex_unlock(&queue.lock);
    return upcall;
}

void upcall_free(struct upcall *upcall)
{
    free((char *)upcall->message.data.start);
    message_release(&upcall->message);
    strv_clear(&upcall->queries);
    free(upcall);
}

/* Queues a deep copy. Data too large for a frame is left out: ranks then fetch what they need. */
static pmix_status_t enqueue(const pmix_proc_t *caller, struct upcall draft)
{
    struct upcall *upcall = xmemdup(&draft, sizeof draft);
    struct bytes data = draft.message.data;

    message_copy(&draft.message, &upcall->message);
    if (data.size > 0 && data.size < LIMIT_FRAME_BYTES / 2)
        upcall->message.data = (struct bytes){xmemdup(data.start, data.size), data.size};
    if (caller)
        upcall->caller = *caller;
    pthread_mutex_lock(&queue.lock);
    if (TAILQ_EMPTY(&queue.upcalls))
        eventfd_write(queue.wakeup, 1);
    TAILQ_INSERT_TAIL(&queue.upcalls, upcall, siblings);
    pthread_mutex_unlock(&queue.lock);
    return PMIX_SUCCESS;
}

/* For the many calls whose result is a bare status. */
static pmix_status_t enqueue_simple(const pmix_proc_t *caller, struct message message,
                                    pmix_op_cbfunc_t done, void *token)
{
    return enqueue(caller,
                   (struct upcall){.message = message, .done.status = done, .token = token});
}

void upcalls_modex_done(pmix_status_t status, char *data, size_t size, void *token)
{
    struct message reply = {MSG_FETCH, *(int *)token, .is_reply = true, .data = {data, size}};

    reply.status = status == PMIX_SUCCESS ? REPLY_OK : REPLY_NOT_FOUND;
    enqueue_simple(NULL, reply, NULL, NULL);
    free(token);
}

static pmix_status_t on_connected(const pmix_proc_t *caller, void *object, pmix_op_cbfunc_t done,
                                  void *token)
{
    (void)object;
    return enqueue_simple(caller, (struct message){.type = MSG_RANK, .rank.state = RANK_CONNECTED},
                          done, token);
}

static pmix_status_t on_finalized(const pmix_proc_t *caller, void *object, pmix_op_cbfunc_t done,
                                  void *token)
{
    (void)object;
    return enqueue_simple(caller, (struct message){.type = MSG_RANK, .rank.state = RANK_FINALIZED},
                          done, token);
}

static pmix_status_t on_abort(const pmix_proc_t *caller, void *object, int code, const char text[],
                              pmix_proc_t procs[], size_t count, pmix_op_cbfunc_t done, void *token)
{
    struct message message = {.type = MSG_ABORT, .abort.code = code};

    (void)object, (void)procs, (void)count;
    if (text && text[0] && strcmp(text, "N/A") != 0) /* Open MPI 4's filler */
        message.abort.text = text;
    return enqueue_simple(caller, message, done, token);
}

static struct member member_of(const pmix_proc_t *proc)
{
    return (struct member){proc->nspace, proc->rank < LIMIT_RANKS ? (int)proc->rank : EVERY_RANK};
}

static int compare_members(const void *left, const void *right)
{
    const struct member *a = left, *b = right;
    int order = strcmp(a->job, b->job);

    return order ? order : a->rank - b->rank;
}

/* The draft has all but the type, kind and members. */
static pmix_status_t enqueue_collective(enum collective_kind kind, const pmix_proc_t procs[],
                                        size_t count, struct upcall draft)
{
    struct collective_message *collective = &draft.message.collective;

    draft.message.type = MSG_COLLECTIVE;
    collective->kind = kind;
    for (size_t i = 0; i < count; i++)
        *APPEND(collective->members, collective->member_count) = member_of(&procs[i]);
    /* Their order means something only in a group. Each side of a connect names itself first, and
     * libpmix 4.0 leaves it so. */
    if (count > 1 && collective->group == NULL)
        qsort(collective->members, count, sizeof *collective->members, compare_members);
    enqueue(NULL, draft);
    free(collective->members);
    return PMIX_SUCCESS;
}

static pmix_status_t on_fence(const pmix_proc_t procs[], size_t count, const pmix_info_t info[],
                              size_t info_count, char *data, size_t size, pmix_modex_cbfunc_t done,
                              void *token)
{
    (void)info, (void)info_count;
    enqueue_collective(
        COLLECTIVE_FENCE, procs, count,
        (struct upcall){.message.data = {data, size}, .done.data = done, .token = token});
    free(data);
    return PMIX_SUCCESS;
}

static pmix_status_t on_connect(const pmix_proc_t procs[], size_t count, const pmix_info_t info[],
                                size_t info_count, pmix_op_cbfunc_t done, void *token)
{
    (void)info, (void)info_count;
    return enqueue_collective(COLLECTIVE_CONNECT, procs, count,
                              (struct upcall){.done.status = done, .token = token});
}

static pmix_status_t on_disconnect(const pmix_proc_t procs[], size_t count,
                                   const pmix_info_t info[], size_t info_count,
                                   pmix_op_cbfunc_t done, void *token)
{
    (void)info, (void)info_count;
    return enqueue_collective(COLLECTIVE_DISCONNECT, procs, count,
                              (struct upcall){.done.status = done, .token = token});
}

static pmix_status_t on_group(pmix_group_operation_t operation, char name[],
                              const pmix_proc_t procs[], size_t count, const pmix_info_t info[],
                              size_t info_count, pmix_info_cbfunc_t done, void *token)
{
    const pmix_value_t *endpoints = info_find(info, info_count, PMIX_GROUP_ENDPT_DATA);
    struct upcall draft = {.message.collective.group = name, .done.info = done, .token = token};
    struct text lists;

    if (operation != PMIX_GROUP_CONSTRUCT && operation != PMIX_GROUP_DESTRUCT)
        return PMIX_ERR_NOT_SUPPORTED;
    /* Unless it is answered here, libpmix 5 raises a one-host destruct twice with one token. */
    if (operation == PMIX_GROUP_DESTRUCT && info_find(info, info_count, PMIX_GROUP_LOCAL_ONLY))
        return PMIX_OPERATION_SUCCEEDED;
    bool is_written = group_info_write(text_open(&lists), info, info_count);

    text_close(&lists);
    draft.message.data = endpoints && endpoints->type == PMIX_BYTE_OBJECT
                             ? (struct bytes){endpoints->data.bo.bytes, endpoints->data.bo.size}
                             : (struct bytes){lists.bytes, lists.size};
    if (is_written)
        enqueue_collective(operation == PMIX_GROUP_CONSTRUCT ? COLLECTIVE_GROUP_CONSTRUCT
                                                             : COLLECTIVE_GROUP_DESTRUCT,
                           procs, count, draft);
    free(lists.bytes);
    return is_written ? PMIX_SUCCESS : PMIX_ERR_NOT_SUPPORTED;
}

static pmix_status_t on_modex(const pmix_proc_t *proc, const pmix_info_t info[], size_t count,
                              pmix_modex_cbfunc_t done, void *token)
{
    struct message message = {.type = MSG_FETCH, .fetch = member_of(proc)};

    (void)info, (void)count;
    return enqueue(NULL, (struct upcall){.message = message, .done.data = done, .token = token});
}

static pmix_status_t on_publish(const pmix_proc_t *caller, const pmix_info_t info[], size_t count,
                                pmix_op_cbfunc_t done, void *token)
{
    const pmix_value_t *persistence = info_find(info, count, PMIX_PERSISTENCE);
    struct message message = {.type = MSG_PUBLISH};
    struct publish_message *publish = &message.publish;
    pmix_status_t status = PMIX_SUCCESS;

    publish->once = persistence && persistence->data.persist == PMIX_PERSIST_FIRST_READ;
    for (size_t i = 0; i < count; i++) {
        if (starts_with(info[i].key, "pmix.")) /* a directive */
            continue;
        struct entry entry = {.key = info[i].key, .value = value_encode(&info[i].value)};
        *APPEND(publish->entries, publish->entry_count) = entry;
        if (entry.value == NULL)
            status = PMIX_ERR_NOT_SUPPORTED;
    }
    if (status == PMIX_SUCCESS)
        enqueue_simple(caller, message, done, token);
    for (int i = 0; i < publish->entry_count; i++)
        free((char *)publish->entries[i].value);
    free(publish->entries);
    return status;
}

static struct strv borrow_vector(char **vector)
{
    struct strv list = {vector, 0};

    while (vector && vector[list.count])
        list.count++;
    return list;
}

static pmix_status_t on_lookup(const pmix_proc_t *caller, char **keys, const pmix_info_t info[],
                               size_t count, pmix_lookup_cbfunc_t done, void *token)
{
    const pmix_value_t *wait = info_find(info, count, PMIX_WAIT);
    const pmix_value_t *timeout = info_find(info, count, PMIX_TIMEOUT);
    struct message message = {.type = MSG_LOOKUP, .keys.keys = borrow_vector(keys)};

    /* The standard makes it a count of keys, and Open MPI a flag. */
    message.keys.wait = wait && (wait->type != PMIX_BOOL || wait->data.flag);
    if (timeout && timeout->data.integer > 0)
        message.keys.timeout = timeout->data.integer;
    return enqueue(caller,
                   (struct upcall){.message = message, .done.lookup = done, .token = token});
}

static pmix_status_t on_unpublish(const pmix_proc_t *caller, char **keys, const pmix_info_t info[],
                                  size_t count, pmix_op_cbfunc_t done, void *token)
{
    struct message message = {.type = MSG_UNPUBLISH, .keys.keys = borrow_vector(keys)};

    (void)info, (void)count;
    return enqueue_simple(caller, message, done, token);
}

static pmix_status_t on_spawn(const pmix_proc_t *caller, const pmix_info_t info[], size_t count,
                              const pmix_app_t apps[], size_t program_count,
                              pmix_spawn_cbfunc_t done, void *token)
{
    struct message message = {.type = MSG_SPAWN};
    pmix_status_t status = spawn_translate(&message.spawn, info, count, apps, program_count);

    if (status == PMIX_SUCCESS)
        enqueue(caller, (struct upcall){.message = message, .done.spawn = done, .token = token});
    spawn_release(&message.spawn);
    return status;
}

static void on_log(const pmix_proc_t *caller, const pmix_info_t data[], size_t count,
                   const pmix_info_t directives[], size_t directive_count, pmix_op_cbfunc_t done,
                   void *token)
{
    struct log_message log = log_translate(data, count, directives, directive_count);

    enqueue_simple(caller, (struct message){.type = MSG_LOG, .log = log}, done, token);
    free((char *)log.topic);
}

static bool is_known_query(const char *key)
{
    return !strcmp(key, PMIX_QUERY_NAMESPACES) || !strcmp(key, PMIX_QUERY_NUM_PSETS) ||
           !strcmp(key, PMIX_QUERY_PSET_NAMES);
}

static pmix_status_t on_query(pmix_proc_t *caller, pmix_query_t *queries, size_t count,
                              pmix_info_cbfunc_t done, void *token)
{
    struct upcall draft = {.message.type = MSG_LIST_JOBS, .done.info = done, .token = token};
    for (size_t i = 0; i < count; i++) {
        for (char **key = queries[i].keys; key && *key; key++) {
            if (is_known_query(*key))
                strv_add(&draft.queries, *key);
            else
                draft.is_partial = true;
        }
    }
    (void)caller; /* it is the server */
    return draft.queries.count ? enqueue(NULL, draft) : PMIX_ERR_NOT_SUPPORTED;
}

const pmix_server_module_t upcalls_module = {
    .client_connected = on_connected,
    .client_finalized = on_finalized,
    .abort = on_abort,
    .fence_nb = on_fence,
    .direct_modex = on_modex,
    .publish = on_publish,
    .lookup = on_lookup,
    .unpublish = on_unpublish,
    .spawn = on_spawn,
    .connect = on_connect,
    .disconnect = on_disconnect,
    .log = on_log,
    .query = on_query,
    .group = on_group,
};
