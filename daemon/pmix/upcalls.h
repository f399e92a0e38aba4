/* libpmix calls its host on a thread of its own, where nothing may block and the keeper's state is
 * out of bounds. Each call is copied into the message that it will become, and queued for the
 * keeper's loop. The calls carry no context, so a process has one queue. */
#ifndef MUSTER_DAEMON_PMIX_UPCALLS_H
#define MUSTER_DAEMON_PMIX_UPCALLS_H

#include <pmix_server.h>
#include <sys/queue.h>

#include "transport/protocol/message.h"

struct upcall {
    TAILQ_ENTRY(upcall) link;
    struct pmix_host *host; /* for the keeper's use */
    struct message message; /* its `job` and `rank` are the keeper's to fill in */
    pmix_proc_t caller;     /* zeroed for a call that is no one rank's */

    /* How libpmix wants the result, by the type of message. */
    union {
        pmix_op_cbfunc_t status;
        pmix_modex_cbfunc_t data;
        pmix_lookup_cbfunc_t lookup;
        pmix_spawn_cbfunc_t spawn;
        pmix_info_cbfunc_t group;
    } done;
    void *token;
};

extern const pmix_server_module_t upcalls_module;

/* Returns a descriptor that is readable while upcalls are queued, or -1 and errno. */
int upcalls_open(void);
struct upcall *upcalls_next(void); /* NULL when there is none */

/* For PMIx_server_dmodex_request(): queues the MSG_REPLY to the request whose id `token` points to,
 * and frees the token. */
void upcalls_fetched(pmix_status_t status, char *data, size_t size, void *token);

void upcall_free(struct upcall *upcall);

#endif
