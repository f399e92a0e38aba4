/* Finds libpmix, loads it and starts its server. It is never unloaded. */
#ifndef MUSTER_KEEPER_PMIX_LIBRARY_H
#define MUSTER_KEEPER_PMIX_LIBRARY_H

#include <pmix.h>
#include <pmix_server.h>

#include "util/error.h"
#include "util/strv.h"

/* How long one call into libpmix may take. */
enum {
    LIBRARY_TIMEOUT_SECONDS = 60
};

struct pmix_library {
    __typeof__(PMIx_server_init) *init;
    __typeof__(PMIx_server_register_nspace) *register_nspace;
    __typeof__(PMIx_server_deregister_nspace) *deregister_nspace;
    __typeof__(PMIx_server_register_client) *register_client;
    __typeof__(PMIx_server_setup_fork) *setup_fork;
    __typeof__(PMIx_server_dmodex_request) *dmodex_request;
    __typeof__(PMIx_server_deregister_client) *deregister_client;
    __typeof__(PMIx_Notify_event) *notify_event;
};

/* Adds the shared objects of a process below this one that has libpmix mapped, if any has. */
void library_list_in_use(struct strv *paths);

/* The variable that selects the messaging layer (PML) that this Open MPI process uses, or NULL if
 * that cannot be told. Its children must use the same, and trying the others costs each 200 ms. */
const char *library_pml_setting(pid_t pid);

/* Loads `chosen` unless that is NULL, else the libpmix among a rank's `paths`, else the system's.
 */
int library_load(struct pmix_library *library, const char *chosen, const struct strv *paths,
                 const struct strv *shipped, struct error *err);

struct server_settings {
    const char *name;       /* of the server's own namespace */
    const char *host;       /* as the host lists spell it */
    const char *directory;  /* private */
    const struct strv *env; /* must last as long as the process */
    const pmix_server_module_t *upcalls;
};

int library_start(const struct pmix_library *library, const struct server_settings *settings,
                  struct error *err);

/* Brackets every call into libpmix. Should one be stuck, SIGALRM ends the keeper, and
 * the daemon cleans up and says why. */
void library_set_alarm(bool on);

#endif
