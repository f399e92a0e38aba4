/* Merges host lists into one item for each distinct host, in order of first mention.
 * A zeroed result is empty; release it with merged_clear(), also after a failure. */
#ifndef MUSTER_MAPPER_POLICY_MERGE_H
#define MUSTER_MAPPER_POLICY_MERGE_H

#include "mapper/policy/request.h"
#include "util/table.h"

struct merged_hosts {
    struct named_host **hosts;
    int count;
    struct table by_name;
};

/* Both fill an empty result: from one list, or from all of a request's lists. Hosts with slots=0
 * are included, and the caller skips them. */
int merge_list(struct merged_hosts *merged, const struct host_list *list,
               const struct map_request *request, struct error *err);
int merge_request(struct merged_hosts *merged, const struct map_request *request,
                  struct error *err);

/* The list that a program takes its hosts from, or NULL if it may use all of the job's. */
const struct host_list *program_list(const struct map_request *request,
                                     const struct map_program *program);

bool has_own_list(const struct map_program *program);
bool is_hydra_entry(const struct host_entry *entry);

/* Adjusts a host's slots for -ppn and --use-hwthread-cpus. */
void slots_apply_policy(struct host_slots *slots, const struct map_policy *policy);

void merged_clear(struct merged_hosts *merged);

#endif
