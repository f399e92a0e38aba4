/* --status: prints the state of this user's runs on this machine, or of one standing cluster. */
#ifndef MUSTER_CLIENT_STATUS_H
#define MUSTER_CLIENT_STATUS_H

#include "cli/options.h"
#include "transport/local/cluster_dir.h"

/* `cluster_dir` is NULL for all runs. `argv` is the user's command line, for the HNP of a release
 * that has no typed queries. Returns the exit status. */
int client_show_status(const struct cluster_dir *cluster_dir, const struct options *options,
                       const struct strv *argv);

#endif
