/* A job as libpmix wants it registered: its maps, and an entry for each rank on this node. */
#ifndef MUSTER_DAEMON_PMIX_DESCRIBE_H
#define MUSTER_DAEMON_PMIX_DESCRIBE_H

#include "daemon/job.h"
#include "daemon/pmix/info.h"

/* `host` is the name that the server goes by. `directory` is the job's own, or NULL if it has no
 * ranks here. The caller clears the list, even after a failure. */
int describe_job(struct info_list *info, const struct local_job *job, const char *host,
                 const char *directory, struct error *err);

/* Which objects the CPUs lie in, as Open MPI compares them: "SK0:CR2:HT4-5". The caller frees it.
 */
char *describe_locality(const struct topology *topology, const char *cpus);

#endif
