/* Builds and reads pmix_info_t arrays without PMIx's macros, which call functions that differ
 * between versions of libpmix. A zeroed list is empty. A list owns its strings and its nested
 * lists. */
#ifndef MUSTER_KEEPER_PMIX_INFO_H
#define MUSTER_KEEPER_PMIX_INFO_H

#include <pmix_common.h>

/* What the headers of PMIx 4.0 lack. The libpmix that is loaded may well be newer. */
#ifndef PMIX_NODE_OVERSUBSCRIBED
#define PMIX_NODE_OVERSUBSCRIBED "pmix.ndosub"
#endif
#ifndef PMIX_GROUP_INFO
#define PMIX_GROUP_INFO "pmix.grp.info"
#endif
#ifndef PMIX_LOG_KEY
#define PMIX_LOG_KEY "pmix.log.key"
#define PMIX_LOG_VAL "pmix.log.val"
#endif
#ifndef PMIX_ERR_PROC_ABORTED_BY_SIG
#define PMIX_ERR_PROC_ABORTED_BY_SIG (-402)
#endif

struct info_list {
    pmix_info_t *items;
    size_t count;
};

/* Returns the value, for the caller to fill in before it adds another. */
pmix_value_t *info_add(struct info_list *list, const char *key, pmix_data_type_t type);

void info_take_string(struct info_list *list, const char *key, char *text);
void info_add_string(struct info_list *list, const char *key, const char *text);
void info_add_number(struct info_list *list, const char *key, int number); /* as a uint32 */
void info_add_flag(struct info_list *list, const char *key);

/* The list takes over `array`, which holds `count` items of `type` and comes from malloc(). */
void info_take_array(struct info_list *list, const char *key, pmix_data_type_t type, void *array,
                     size_t count);
void info_clear(struct info_list *list);

/* Both return NULL if there is none. */
const pmix_value_t *info_find(const pmix_info_t *info, size_t count, const char *key);
const char *info_find_string(const pmix_info_t *info, size_t count, const char *key);

pmix_proc_t proc_named(const char *job, pmix_rank_t rank);

/* Encodes a value as text for the HNP's table of published names. A plain string stays as it is, as
 * under PMI. Returns NULL for a type that holds pointers. The caller frees the result. */
char *value_encode(const pmix_value_t *value);
void value_decode(const char *text, pmix_value_t *value);
void value_release(pmix_value_t *value);

#endif
