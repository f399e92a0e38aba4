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

/* Adds the paths of all shared objects of the first descendant process that has libpmix loaded. */
void library_list_in_use(struct strv *paths);

/* Returns the NAME=value that selects the messaging layer (PML) which this Open MPI process uses,
 * or NULL if that is unknown. Ranks that it spawns must use the same PML, and each would otherwise
 * spend 200 ms trying the others. */
const char *library_pml_setting(pid_t pid);

/* Loads `chosen`, unless it is NULL. Else it tries the libpmix among `paths`, a rank's shared
 * objects, or one in the folders `shipped`; and then that which is built in, or the system's. */
int library_load(struct pmix_library *library, const char *chosen, const struct strv *paths,
                 const struct strv *shipped, struct error *err);

struct server_settings {
    const char *name;       /* of the server's own namespace */
    const char *host;       /* as the host lists spell it */
    const char *directory;  /* for the server's files; closed to other users */
    const struct strv *env; /* must last as long as the process */
    const pmix_server_module_t *upcalls;
};

int library_start(const struct pmix_library *library, const struct server_settings *settings,
                  struct error *err);

/* Call this with true before each call into libpmix, and with false after. If the call hangs,
 * SIGALRM ends the keeper, and the daemon cleans up and reports the cause. */
void library_set_alarm(bool on);

#endif
