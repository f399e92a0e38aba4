/* --status: asks this user's HNPs on this machine, or one standing cluster, and prints the answers.
 */
#ifndef MUSTER_CLIENT_STATUS_H
#define MUSTER_CLIENT_STATUS_H

#include "transport/local/cluster_dir.h"

#include <stdbool.h>

/* `home` is NULL for all of them. Returns the exit status. */
int client_show_status(const struct cluster_dir *home, bool json);

#endif
