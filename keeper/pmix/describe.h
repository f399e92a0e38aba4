/* Builds the info list with which a job is registered with libpmix: its maps, programs and
 * ranks. */
#ifndef MUSTER_KEEPER_PMIX_DESCRIBE_H
#define MUSTER_KEEPER_PMIX_DESCRIBE_H

#include "keeper/pmix/info.h"
#include "keeper/run/local_run.h"
#include "util/topology/topology.h"

/* `host` is the PMIx server's host name. `directory` is the job's session directory, or NULL if the
 * job has no ranks here. The caller clears the list, even after a failure. */
int describe_job(struct info_list *info, const struct local_job *job, const char *host,
                 const char *directory, struct error *err);

/* The locality string that Open MPI compares between ranks, such as "SK0:CR2:HT4-5": the topology
 * objects that hold the CPUs. The caller frees it. */
char *describe_locality(const struct topology *topology, const char *cpus);

#endif
