#include "keeper/pmix/log.h"

#include <arpa/inet.h>
#include <string.h>

#include "keeper/pmix/info.h"
#include "util/alloc.h"

/* Open MPI 4 packs a string as its size, in 32 bits and with the NUL, and its bytes. What lies
 * between two strings depends on how it was configured. Returns the next that is not empty, or
 * NULL. */
static const char *unpack_string(struct bytes *rest)
{
    for (uint32_t size; rest->size > sizeof size; rest->start++, rest->size--) {
        const char *text = rest->start + sizeof size;
        size_t room = rest->size - sizeof size;

        memcpy(&size, rest->start, sizeof size);
        size = ntohl(size);
        if (size > 1 && size <= room && strnlen(text, size) == size - 1) {
            *rest = (struct bytes){text + size, room - size};
            return text;
        }
    }
    return NULL;
}

/* Every channel, syslog too, leads to the user's stderr. */
static const char *first_string(const pmix_info_t data[], size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (data[i].value.type == PMIX_STRING && data[i].value.data.string)
            return data[i].value.data.string;
    return NULL;
}

struct log_message log_translate(const pmix_info_t data[], size_t count,
                                 const pmix_info_t directives[], size_t directive_count)
{
    const pmix_value_t *help = info_find(data, count, PMIX_LOG_MSG);
    const char *file = info_find_string(directives, directive_count, PMIX_LOG_KEY);
    const char *topic = info_find_string(directives, directive_count, PMIX_LOG_VAL);
    const char *text = info_find_string(data, count, PMIX_LOG_STDERR);

    if (text == NULL)
        text = first_string(data, count);
    if (text == NULL && help && help->type == PMIX_BYTE_OBJECT) {
        struct bytes rest = {help->data.bo.bytes, help->data.bo.size};

        file = unpack_string(&rest);
        topic = unpack_string(&rest);
        text = unpack_string(&rest);
    }
    return (struct log_message){.text = text ? text : "",
                                .topic = file && topic ? xasprintf("%s:%s", file, topic) : NULL};
}
