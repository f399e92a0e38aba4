/* A spawn's info keys: their values, which bear on the map, and which muster does not obey. */
#ifndef MUSTER_HNP_RUN_SPAWN_KEYS_H
#define MUSTER_HNP_RUN_SPAWN_KEYS_H

#include "hnp/base/client_ref.h"
#include "transport/protocol/message.h"

const char *spawn_key(const struct spawn_program *program,
                      const char *key); /* NULL if it is unset or empty */

/* Both give text such as "host=a, map_by=node", for the caller to free. Keys that do not bear on
 * the map are left out, as they may hold secrets. The second omits the hosts and `soft` too. */
char *spawn_keys_for_map(const struct spawn_program *program);
char *spawn_policy_keys(const struct spawn_program *program);

/* Tells the user, once in a run, of each key that another launcher would have obeyed. */
void spawn_keys_note_ignored(const struct spawn_program *program, struct client_ref *client);

#endif
