/* Interprets the host and "slot=" of a rankfile's line. policy_load_file() reads the file. */
#ifndef MUSTER_MAPPER_POLICY_RANKFILE_H
#define MUSTER_MAPPER_POLICY_RANKFILE_H

#include <stdbool.h>

#include "util/error.h"
#include "util/topology/topology.h"

/* Sets chosen[i] for each object i of level `unit` that `text` names. With no topology it only
 * checks the syntax. */
int rankfile_cpus(const char *text, const struct topology *topology, enum level unit, bool *chosen,
                  struct error *err);

/* Whether a line's host is "+nI", the I-th of the job's hosts. */
bool is_relative_host(const char *name, int *index);

#endif
