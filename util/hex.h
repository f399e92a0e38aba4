/* Bytes as hexadecimal text. The caller frees what is returned. */
#ifndef MUSTER_UTIL_HEX_H
#define MUSTER_UTIL_HEX_H

#include <stddef.h>

char *hex_encode(const void *bytes, size_t size);

/* The bytes, with a NUL after them; NULL if `text` is not pairs of lower-case digits. */
char *hex_decode(const char *text, size_t *size);

#endif
