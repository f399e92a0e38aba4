/* --status: prints the state of this user's runs on this machine, or of one standing cluster. */
#ifndef MUSTER_CLIENT_STATUS_H
#define MUSTER_CLIENT_STATUS_H

#include "cli/options.h"
#include "transport/local/cluster_dir.h"

/* `cluster_dir` is NULL for all runs. `argv`, the user's command line, is sent too, because the HNP
 * of an older release parses that instead of the query. Returns the exit status. */
int client_show_status(const struct cluster_dir *cluster_dir, const struct options *options,
                       const struct strv *argv);

#endif
