#include "util/hex.h"

#include <stdlib.h>
#include <string.h>

#include "util/alloc.h"

char *hex_encode(const void *bytes, size_t size)
{
    static const char digits[] = "0123456789abcdef";
    char *text = xcalloc(2 * size + 1, 1);

    for (size_t i = 0; i < size; i++) {
        text[2 * i] = digits[((const unsigned char *)bytes)[i] >> 4];
        text[2 * i + 1] = digits[((const unsigned char *)bytes)[i] & 15];
    }
    return text;
}

char *hex_decode(const char *text, size_t *size)
{
    *size = strlen(text) / 2;
    if (strspn(text, "0123456789abcdef") != *size * 2 || text[*size * 2])
        return NULL;
    char *bytes = xcalloc(*size + 1, 1);
    for (size_t i = 0; i < *size; i++)
        bytes[i] = (char)strtol((char[]){text[2 * i], text[2 * i + 1], 0}, NULL, 16);
    return bytes;
}
