/* --status: asks this user's HNPs on this machine, or one standing cluster, and prints the answers.
 */
#ifndef MUSTER_HNP_SURVEY_H
#define MUSTER_HNP_SURVEY_H

#include "hnp/server/residence.h"

#include <stdbool.h>

/* `home` is NULL for all of them. Returns the exit status. */
int survey_status(const struct residence *home, bool json);

#endif
