/* What the host keys of a spawn's programs mean: where each program's children go, and which hosts
 * the job claims with which slots. A zeroed struct is empty, and owns its lists. */
#ifndef MUSTER_HNP_LAUNCH_SPAWN_HOSTS_H
#define MUSTER_HNP_LAUNCH_SPAWN_HOSTS_H

#include "hnp/run/job.h"

struct spawn_hosts {
    struct host_list added, chosen;
};

/* Records one program's `added` hosts (add-host) and `chosen` hosts (host). If `chosen` is empty,
 * fills it with the hosts to which `added` gives slots. */
int spawn_hosts_add_program(struct spawn_hosts *self, struct host_list *added,
                            struct host_list *chosen, struct error *err);

int spawn_hosts_claim(const struct spawn_hosts *self, const struct job *job, struct claims *claims,
                      struct error *err);
/* Claims one host for the run, without a check of anyone's rights. */
int spawn_hosts_claim_one(const struct run *run, struct claims *claims, struct named_host named,
                          enum claim_kind kind, struct error *err);

void spawn_hosts_clear(struct spawn_hosts *self);

#endif
