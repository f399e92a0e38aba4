#include "transport/protocol/codec.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"
#include "util/hex.h"

struct arena {
    struct arena *next;
    max_align_t bytes[];
};

static void *arena_allocate(struct arena **arena, size_t size)
{
    struct arena *block = xcalloc(1, sizeof *block + size);

    block->next = *arena;
    *arena = block;
    return block->bytes;
}

static void *arena_copy(struct arena **arena, const void *bytes, size_t size)
{
    return size ? memcpy(arena_allocate(arena, size), bytes, size) : NULL;
}

static char *arena_text(struct arena **arena, const char *text)
{
    return text ? arena_copy(arena, text, strlen(text) + 1) : NULL;
}

void arena_free(struct arena *arena)
{
    for (struct arena *next; arena; arena = next) {
        next = arena->next;
        free(arena);
    }
}

json_t *codec_text(const char *text)
{
    json_t *json = text ? json_string(text) : json_null();

    if (json || text == NULL)
        return json;
    CLEANUP_FREE char *hex = hex_encode(text, strlen(text));
    json = must_have(json_pack("{ss}", "hex", hex));
    return json;
}

void codec_append(json_t *list, json_t *item)
{
    if (json_array_append_new(list, item) < 0)
        out_of_memory();
}

json_t *codec_texts(const struct strv *strings)
{
    json_t *list = must_have(json_array());

    for (int i = 0; i < strings->count; i++)
        codec_append(list, codec_text(strings->items[i]));
    return list;
}

json_t *codec_ints(const struct ints *numbers)
{
    json_t *list = must_have(json_array());

    for (int i = 0; i < numbers->count; i++)
        codec_append(list, json_integer(numbers->items[i]));
    return list;
}

static int list_count(const struct field *field, const char *record)
{
    const void *at = record + field->offset;

    if (field->type == FIELD_STRV)
        return ((const struct strv *)at)->count;
    if (field->type == FIELD_INTS)
        return ((const struct ints *)at)->count;
    return *(const int *)(record + field->count_offset);
}

static json_t *encode_item(const struct field *field, const void *list, int index)
{
    if (field->type == FIELD_STRV)
        return codec_text(((const struct strv *)list)->items[index]);
    if (field->type == FIELD_INTS)
        return json_integer(((const struct ints *)list)->items[index]);
    json_t *object = must_have(json_object());
    codec_encode(field->item_fields, *(char *const *)list + index * field->item_size, object);
    return object;
}

/* Returns NULL for a field to leave out. */
static json_t *encode_field(const struct field *field, const char *record)
{
    const void *at = record + field->offset;
    bool always = field->flags & FIELD_ALWAYS;

    if (field->type == FIELD_INT)
        return always || *(const int *)at ? must_have(json_integer(*(const int *)at)) : NULL;
    if (field->type == FIELD_BOOL)
        return always || *(const bool *)at ? json_boolean(*(const bool *)at) : NULL;
    if (field->type == FIELD_TEXT)
        return always || *(char *const *)at ? codec_text(*(char *const *)at) : NULL;
    int count = list_count(field, record);
    json_t *array = always || count ? must_have(json_array()) : NULL;
    for (int i = 0; i < count; i++)
        codec_append(array, encode_item(field, at, i));
    return array;
}

void codec_encode(const struct field *fields, const void *record, json_t *object)
{
    for (const struct field *field = fields; field->name; field++) {
        json_t *value = encode_field(field, record);

        if (value && json_object_set_new_nocheck(object, field->name, value) < 0)
            out_of_memory();
    }
}

static char *decode_hex(const char *hex, struct arena **arena)
{
    size_t size;
    CLEANUP_FREE char *bytes = hex_decode(hex, &size);

    return bytes && strlen(bytes) == size ? arena_text(arena, bytes) : NULL;
}

static bool decode_text(const json_t *json, char **text, struct arena **arena)
{
    const char *hex = json_string_value(json_object_get(json, "hex"));

    if (json_is_string(json))
        *text = arena_text(arena, json_string_value(json));
    else if (hex)
        *text = decode_hex(hex, arena);
    return *text != NULL;
}

static bool decode_int(const struct field *field, const json_t *json, int *number)
{
    json_int_t value = json_integer_value(json);

    *number = (int)value;
    return json_is_integer(json) && value >= (field->flags & FIELD_SIGNED ? INT_MIN : 0) &&
           value <= (field->bound ? field->bound - 1 : INT_MAX);
}

static bool decode_list(const struct field *field, const json_t *array, char *record,
                        struct arena **arena)
{
    void *at = record + field->offset;
    size_t count = json_array_size(array);
    bool valid = json_is_array(array) && (count || !(field->flags & FIELD_FILLED));
    struct error ignored;

    if (field->type == FIELD_STRV) {
        struct strv *list = at;

        *list = (struct strv){arena_allocate(arena, (count + 1) * sizeof(char *)), (int)count};
        for (size_t i = 0; valid && i < count; i++)
            valid = decode_text(json_array_get(array, i), &list->items[i], arena);
    } else if (field->type == FIELD_INTS) {
        struct ints *list = at;

        *list = (struct ints){arena_allocate(arena, count * sizeof(int)), (int)count};
        for (size_t i = 0; valid && i < count; i++)
            valid = decode_int(field, json_array_get(array, i), &list->items[i]);
    } else {
        char *items = *(char **)at = arena_allocate(arena, count * field->item_size);

        *(int *)(record + field->count_offset) = (int)count;
        for (size_t i = 0; valid && i < count; i++)
            valid = codec_decode(field->item_fields, json_array_get(array, i),
                                 items + i * field->item_size, arena, &ignored) == 0;
    }
    return valid;
}

static bool decode_field(const struct field *field, const json_t *json, char *record,
                         struct arena **arena)
{
    void *at = record + field->offset;

    if (json == NULL || json_is_null(json))
        return field->type == FIELD_TEXT ? field->flags & FIELD_OPTIONAL
                                         : !(field->flags & FIELD_FILLED);
    switch (field->type) {
    case FIELD_INT:
        return decode_int(field, json, at);
    case FIELD_BOOL:
        *(bool *)at = json_is_true(json);
        return json_is_boolean(json);
    case FIELD_TEXT:
        return decode_text(json, at, arena);
    default:
        return decode_list(field, json, record, arena);
    }
}

int codec_decode(const struct field *fields, const json_t *object, void *record,
                 struct arena **arena, struct error *err)
{
    if (!json_is_object(object))
        return fail(err, "no object");
    for (const struct field *field = fields; field->name; field++)
        if (!decode_field(field, json_object_get(object, field->name), record, arena))
            return fail(err, "a bad \"%s\"", field->name);
    return 0;
}

static void own_list(const struct field *field, char *record, struct arena **arena)
{
    void *at = record + field->offset;
    size_t count = (size_t)list_count(field, record);

    if (field->type == FIELD_STRV) {
        struct strv *list = at;
        char **items = arena_allocate(arena, (count + 1) * sizeof *items);

        for (size_t i = 0; i < count; i++)
            items[i] = arena_text(arena, list->items[i]);
        list->items = items;
    } else if (field->type == FIELD_INTS) {
        struct ints *list = at;

        list->items = arena_copy(arena, list->items, count * sizeof(int));
    } else {
        char *items = *(char **)at = arena_copy(arena, *(char **)at, count * field->item_size);

        for (size_t i = 0; i < count; i++)
            codec_own(field->item_fields, items + i * field->item_size, arena);
    }
}

void codec_own(const struct field *fields, void *record, struct arena **arena)
{
    for (const struct field *field = fields; field->name; field++) {
        char **text = (void *)((char *)record + field->offset);

        if (field->type == FIELD_TEXT)
            *text = arena_text(arena, *text);
        else if (field->type != FIELD_INT && field->type != FIELD_BOOL)
            own_list(field, record, arena);
    }
}
