/* Describes a map's policies, hosts and GPUs in text, for displays and messages. Policies are
 * spelled as on the command line. The caller frees the strings. */
#ifndef MUSTER_MAPPER_STEPS_WORDS_H
#define MUSTER_MAPPER_STEPS_WORDS_H

#include "mapper/steps/map.h"

char *mapping_words(const struct mapping *mapping); /* "ppr:2:package" */
char *ranking_words(const struct ranking *ranking);
char *binding_words(const struct map_group *group);
char *policy_words(const struct map_group *group); /* "mapped by core, ranked by fill, ..." */
char *group_words(const struct map_group *group);  /* "apps 1-2" */
char *job_words(const struct map *map, int job);   /* "Job 1: 4 ranks on 2 hosts" */
char *usage_words(const struct map_host *host);    /* "4 ranks on 2 slots, oversubscribed" */

char *shape_words(const struct topology *topology); /* "2 packages, 8 cores" */
char *threads_words(const struct topology *topology, const struct ints *threads); /* "0-3,8" */

char *gpu_words(const struct map_rank *rank); /* "gpus 0-1 near mlx5_0" */
char *devices_words(const struct devices *devices);

/* Follows the policy if it states a choice; otherwise true if any selected host is `elastic`. */
bool allows_oversubscription(const struct map *map);

#endif
