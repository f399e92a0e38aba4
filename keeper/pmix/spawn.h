/* Turns PMIx_Spawn()'s arguments into a spawn message with MPI's info keys. No I/O. */
#ifndef MUSTER_KEEPER_PMIX_SPAWN_H
#define MUSTER_KEEPER_PMIX_SPAWN_H

#include <pmix_common.h>

#include "transport/protocol/message.h"

/* Fills in a zeroed `spawn`, which borrows from the arguments. Release it whatever the result. */
pmix_status_t spawn_translate(struct spawn_message *spawn, const pmix_info_t job_info[],
                              size_t info_count, const pmix_app_t apps[], size_t program_count);
void spawn_release(struct spawn_message *spawn);

/* Open MPI passes its OMPI_MCA_ variables on to spawned ranks. This removes from a decoded message
 * those that are in `defaults`, which muster set only for the parent's job and host. */
void spawn_drop_defaults(struct spawn_message *spawn, const struct strv *defaults);

/* A parent may pass on any of its variables. This likewise removes the secrets among `inherited`,
 * the environment that the parent started from, so that each child has those of its own host. */
void spawn_drop_secrets(struct spawn_message *spawn, const struct strv *inherited);

#endif
