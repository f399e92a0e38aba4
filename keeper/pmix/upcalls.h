/* Queues upcalls, the callbacks that libpmix makes on its own thread, for the keeper's event loop.
 * That thread must not block, touch the keeper's state, or call back into libpmix, which may hold a
 * lock. So each upcall is copied into the message that will go to the HNP. The callbacks get no
 * context pointer, so the queue is global. */
#ifndef MUSTER_KEEPER_PMIX_UPCALLS_H
#define MUSTER_KEEPER_PMIX_UPCALLS_H

#include <pmix_server.h>
#include <sys/queue.h>

#include "transport/protocol/call.h"
#include "transport/protocol/message.h"

struct upcall {
    TAILQ_ENTRY(upcall) siblings;
    void *owner;
    struct call call;       /* to the HNP */
    struct message message; /* without its sender */
    pmix_proc_t caller;     /* zeroed unless one particular rank made the call */
    struct strv queries;    /* the keys of a query that we can answer */
    bool is_partial;        /* the query also had keys that we cannot answer */

    /* How libpmix wants the result, by the type of message. */
    union {
        pmix_op_cbfunc_t status;
        pmix_modex_cbfunc_t data;
        pmix_lookup_cbfunc_t lookup;
        pmix_spawn_cbfunc_t spawn;
        pmix_info_cbfunc_t info;
    } done;
    void *token;
};

extern const pmix_server_module_t upcalls_module;

/* Returns a descriptor that is readable while upcalls are queued, or -1 and errno. */
int upcalls_open(void);
struct upcall *upcalls_next(void); /* the caller owns it; NULL when there is none */

/* For PMIx_server_dmodex_request(): queues the reply to the MSG_FETCH whose id `token` points to,
 * and frees the token. */
void upcalls_modex_done(pmix_status_t status, char *data, size_t size, void *token);

/* Both hand libpmix the result, and free the upcall. */
void upcall_complete(struct upcall *upcall, const struct message *reply);
void upcall_complete_with(struct upcall *upcall, enum reply_status status);
void upcall_free(struct upcall *upcall);

#endif
