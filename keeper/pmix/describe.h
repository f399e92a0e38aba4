/* A job as libpmix wants it registered: its maps, programs and ranks. */
#ifndef MUSTER_KEEPER_PMIX_DESCRIBE_H
#define MUSTER_KEEPER_PMIX_DESCRIBE_H

#include "keeper/pmix/info.h"
#include "keeper/run/local_run.h"
#include "util/topology/topology.h"

/* `host` is the name that the server goes by. `directory` is the job's own, or NULL if it has no
 * ranks here. The caller clears the list, even after a failure. */
int describe_job(struct info_list *info, const struct local_job *job, const char *host,
                 const char *directory, struct error *err);

/* Which objects the CPUs lie in, as Open MPI compares them: "SK0:CR2:HT4-5". The caller frees it.
 */
char *describe_locality(const struct topology *topology, const char *cpus);

#endif
