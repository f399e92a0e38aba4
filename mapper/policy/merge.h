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

/* Both fill an empty result. Hosts with no slots (slots=0) stay in, to be passed over. */
int merge_list(struct merged_hosts *merged, const struct host_list *list,
               const struct map_request *request, struct error *err);
int merge_request(struct merged_hosts *merged, const struct map_request *request,
                  struct error *err);

/* The list that a program takes its hosts from, or NULL if it may use all of the job's. */
const struct host_list *program_list(const struct map_request *request,
                                     const struct map_program *program);

bool has_own_list(const struct map_program *program);
bool is_hydra_entry(const struct host_entry *entry);

/* What -ppn and --use-hwthread-cpus make of a host's slots. */
void slots_apply_policy(struct host_slots *slots, const struct map_policy *policy);

void merged_clear(struct merged_hosts *merged);

#endif
