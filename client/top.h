/* --top: shows what a run's ranks are doing; on a terminal again and again, until the run ends. */
#ifndef MUSTER_CLIENT_TOP_H
#define MUSTER_CLIENT_TOP_H

#include "cli/options.h"

int client_top(const struct options *options); /* returns the exit status */

#endif
