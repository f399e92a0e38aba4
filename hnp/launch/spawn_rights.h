/* What a spawn may ask of the head, whose keys and files its parent's host does not have: logins,
 * ranks on the head itself, and the text of a file there. Each check fails with the reason and the
 * option that would allow it. */
#ifndef MUSTER_HNP_LAUNCH_SPAWN_RIGHTS_H
#define MUSTER_HNP_LAUNCH_SPAWN_RIGHTS_H

#include "hnp/run/job.h"

/* Call before the host is claimed. `is_trusted` is registry_trusts() of the host that asks. */
int spawn_check_login(const struct run *run, bool is_trusted, const struct named_host *named,
                      struct error *err);

/* Call once the claimed hosts are up, as only its greeting reveals some names of the head. */
int spawn_check_head(const struct run *run, const struct claims *claims, struct error *err);

/* Call before the file is used, as errors and logins would repeat its words. */
int spawn_check_file(const struct job *job, const struct text_file *file, struct error *err);

#endif
