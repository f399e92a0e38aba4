/* Shorthand for the tables of codec.h. For source files only, as the names are short. */
#ifndef MUSTER_TRANSPORT_PROTOCOL_FIELDS_H
#define MUSTER_TRANSPORT_PROTOCOL_FIELDS_H

#include "transport/protocol/codec.h"

/* A field's name in JSON is that of its member, unless NAMED or NAMED_LIST gives another. */
#define AT(record, member, key) .name = (key), .offset = offsetof(struct record, member)
#define NAMED(key, record, member, its_type, its_flags)                                            \
    {                                                                                              \
        AT(record, member, key), .type = (its_type), .flags = (its_flags)                          \
    }
#define FIELD(record, member, its_type, its_flags)                                                 \
    NAMED(#member, record, member, its_type, its_flags)
#define BELOW(record, member, its_bound)                                                           \
    {                                                                                              \
        AT(record, member, #member), .type = FIELD_INT, .bound = (its_bound)                       \
    }
#define NAMED_LIST(key, record, member, count, item, its_flags)                                    \
    {                                                                                              \
        AT(record, member, key), .type = FIELD_STRUCTS, .flags = (its_flags),                      \
                                 .item_fields = item##_fields, .item_size = sizeof(struct item),   \
                                 .count_offset = offsetof(struct record, count)                    \
    }
#define LIST(record, member, count, item, its_flags)                                               \
    NAMED_LIST(#member, record, member, count, item, its_flags)

#endif
