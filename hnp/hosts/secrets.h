/* Keeps a run's secret variables from the hosts that registry_trusts() does not name, and tells the
 * user of that. */
#ifndef MUSTER_HNP_HOSTS_SECRETS_H
#define MUSTER_HNP_HOSTS_SECRETS_H

#include <stdio.h>

#include "cli/run_spec.h"
#include "hnp/hosts/registry.h"

bool secrets_are_kept_from(const struct run_spec *spec, const struct host *host);

/* Appends the inherited variables that any host may have. */
void secrets_list_others(const struct run_spec *spec, struct strv *env);

/* Prints `lead` and a line that names those secrets which no option has sent or unset, if any. */
void secrets_print(FILE *out, const char *lead, const struct run_spec *spec);

#endif
