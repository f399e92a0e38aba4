#include "keeper/pmix/group_info.h"

#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"

/* The data is a row of strings with their NULs. A member has this key, its job and rank, pairs of
 * key and value, and an empty key. */
static const char member_key[] = PMIX_GROUP_INFO;

/* libpmix 6 puts the member's name first. */
static bool is_members_list(const pmix_info_t *info)
{
    const pmix_data_array_t *list = info->value.data.darray;

    return strcmp(info->key, member_key) == 0 && info->value.type == PMIX_DATA_ARRAY && list &&
           list->type == PMIX_INFO && list->size > 0 &&
           ((const pmix_info_t *)list->array)->value.type == PMIX_PROC;
}

static bool write_member(FILE *out, const pmix_info_t *items, size_t count)
{
    const pmix_proc_t *member = items[0].value.data.proc;

    fprintf(out, "%s%c%s%c%u%c", member_key, 0, member->nspace, 0, member->rank, 0);
    for (size_t i = 1; i < count; i++) {
        char *value = value_encode(&items[i].value);

        if (value == NULL)
            return false;
        fprintf(out, "%s%c%s%c", items[i].key, 0, value, 0);
        free(value);
    }
    fputc(0, out);
    return true;
}

bool group_info_write(FILE *out, const pmix_info_t *info, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (is_members_list(&info[i]) &&
            !write_member(out, info[i].value.data.darray->array, info[i].value.data.darray->size))
            return false;
    return true;
}

/* "" at the end. */
static const char *take_string(struct bytes *data)
{
    const char *text = data->start, *end = data->size ? memchr(text, 0, data->size) : NULL;

    if (end == NULL)
        return "";
    *data = (struct bytes){end + 1, data->size - (size_t)(end + 1 - text)};
    return text;
}

bool group_info_read(struct bytes data, struct info_list *info)
{
    size_t before = info->count;

    while (strcmp(take_string(&data), member_key) == 0) {
        const char *job = take_string(&data);
        pmix_proc_t member = proc_named(job, (pmix_rank_t)strtoul(take_string(&data), NULL, 10));
        struct info_list items = {0};

        info_add(&items, PMIX_PROCID, PMIX_PROC)->data.proc = xmemdup(&member, sizeof member);
        for (const char *key; *(key = take_string(&data));)
            value_decode(take_string(&data), info_add(&items, key, PMIX_UNDEF));
        info_take_array(info, member_key, PMIX_INFO, items.items, items.count);
    }
    return info->count > before;
}
