/* Turns structs into JSON objects and back, as tables of their fields describe them.
 * A field that is zero, false or empty is left out unless it is FIELD_ALWAYS. */
#ifndef MUSTER_TRANSPORT_PROTOCOL_CODEC_H
#define MUSTER_TRANSPORT_PROTOCOL_CODEC_H

#include <jansson.h>
#include <stddef.h>

#include "util/error.h"
#include "util/ranges.h"
#include "util/strv.h"

enum field_type {
    FIELD_INT, /* or an enum */
    FIELD_BOOL,
    FIELD_TEXT,
    FIELD_STRV,
    FIELD_INTS,
    FIELD_STRUCTS, /* a pointer, with its count at `count_offset` */
};

enum {
    FIELD_ALWAYS = 1,
    FIELD_OPTIONAL = 2, /* a text that may be NULL */
    FIELD_SIGNED = 4,
    FIELD_FILLED = 8, /* a list that may not be empty */
};

/* A table ends with a NULL name. */
struct field {
    const char *name;
    size_t offset;
    enum field_type type;
    int flags;
    int bound; /* if not 0, an int must be below it */
    const struct field *item_fields;
    size_t item_size, count_offset;
};

/* Holds all that one decoding allocated. NULL is an empty arena. */
struct arena;

void codec_encode(const struct field *fields, const void *record, json_t *object);
int codec_decode(const struct field *fields, const json_t *object, void *record,
                 struct arena **arena, struct error *err);
/* Replaces all that `record` points to with copies in the arena. */
void codec_own(const struct field *fields, void *record, struct arena **arena);
void arena_free(struct arena *arena);

/* A JSON string if the bytes are UTF-8, else {"hex": "..."}; null for NULL. */
json_t *codec_text(const char *text);
json_t *codec_texts(const struct strv *strings);
json_t *codec_ints(const struct ints *numbers);
void codec_append(json_t *list, json_t *item); /* takes ownership of `item` */

#endif
