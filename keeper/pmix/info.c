#include "keeper/pmix/info.h"

#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"
#include "util/hex.h"

/* Any other value is this byte, two digits of type, and its bytes, all in hexadecimal. */
enum {
    TYPED_MARK = '\001'
};

pmix_value_t *info_add(struct info_list *list, const char *key, pmix_data_type_t type)
{
    pmix_info_t *info = APPEND(list->items, list->count);

    snprintf(info->key, sizeof info->key, "%s", key);
    info->value.type = type;
    return &info->value;
}

void info_take_string(struct info_list *list, const char *key, char *text)
{
    info_add(list, key, PMIX_STRING)->data.string = text;
}

void info_add_string(struct info_list *list, const char *key, const char *text)
{
    info_take_string(list, key, xstrdup(text));
}

void info_add_number(struct info_list *list, const char *key, int number)
{
    info_add(list, key, PMIX_UINT32)->data.uint32 = (uint32_t)number;
}

void info_add_flag(struct info_list *list, const char *key)
{
    info_add(list, key, PMIX_BOOL)->data.flag = true;
}

void info_take_array(struct info_list *list, const char *key, pmix_data_type_t type, void *array,
                     size_t count)
{
    pmix_data_array_t *holder = xmalloc(sizeof *holder);

    *holder = (pmix_data_array_t){.type = type, .size = count, .array = array};
    info_add(list, key, PMIX_DATA_ARRAY)->data.darray = holder;
}

void value_release(pmix_value_t *value)
{
    if (value->type == PMIX_STRING) {
        free(value->data.string);
    } else if (value->type == PMIX_PROC) {
        free(value->data.proc);
    } else if (value->type == PMIX_BYTE_OBJECT) {
        free(value->data.bo.bytes);
    } else if (value->type == PMIX_DATA_ARRAY) {
        CLEANUP_FREE pmix_data_array_t *holder = value->data.darray;

        info_clear(
            &(struct info_list){holder->array, holder->type == PMIX_INFO ? holder->size : 0});
    }
}

void info_clear(struct info_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        value_release(&list->items[i].value);
    free(list->items);
    *list = (struct info_list){0};
}

const pmix_value_t *info_find(const pmix_info_t *info, size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(info[i].key, key) == 0)
            return &info[i].value;
    return NULL;
}

const char *info_find_string(const pmix_info_t *info, size_t count, const char *key)
{
    const pmix_value_t *value = info_find(info, count, key);

    return value && value->type == PMIX_STRING ? value->data.string : NULL;
}

pmix_proc_t proc_named(const char *job, pmix_rank_t rank)
{
    pmix_proc_t proc = {.rank = rank};

    snprintf(proc.nspace, sizeof proc.nspace, "%s", job);
    return proc;
}

/* The numeric types have the lowest codes, and none is wider than 64 bits. */
static bool is_number(unsigned type)
{
    return type >= PMIX_BOOL && type <= PMIX_DOUBLE && type != PMIX_STRING;
}

static char *encode_typed(pmix_data_type_t type, const void *bytes, size_t size)
{
    char *hex = hex_encode(bytes, size), *text = xasprintf("%c%02x%s", TYPED_MARK, type, hex);

    free(hex);
    return text;
}

char *value_encode(const pmix_value_t *value)
{
    if (value->type == PMIX_STRING) {
        const char *text = value->data.string ? value->data.string : "";

        return text[0] == TYPED_MARK ? encode_typed(PMIX_STRING, text, strlen(text))
                                     : xstrdup(text);
    }
    if (value->type == PMIX_BYTE_OBJECT)
        return encode_typed(value->type, value->data.bo.bytes, value->data.bo.size);
    return is_number(value->type) ? encode_typed(value->type, &value->data, sizeof(uint64_t))
                                  : NULL;
}

void value_decode(const char *text, pmix_value_t *value)
{
    size_t size = 0;
    char *bytes = text[0] == TYPED_MARK && text[1] ? hex_decode(text + 1, &size) : NULL;

    if (bytes == NULL) {
        *value = (pmix_value_t){.type = PMIX_STRING, .data.string = xstrdup(text)};
        return;
    }
    *value = (pmix_value_t){.type = (unsigned char)bytes[0]};
    memmove(bytes, bytes + 1, size--); /* with the NUL */
    if (is_number(value->type)) {
        memcpy(&value->data, bytes, size < sizeof(uint64_t) ? size : sizeof(uint64_t));
        free(bytes);
    } else if (value->type == PMIX_STRING) {
        value->data.string = bytes;
    } else {
        *value = (pmix_value_t){.type = PMIX_BYTE_OBJECT, .data.bo = {bytes, size}};
    }
}
