/* SHA-256 in hexadecimal, by which a file's content is identified. */
#ifndef MUSTER_SHIP_ARCHIVE_DIGEST_H
#define MUSTER_SHIP_ARCHIVE_DIGEST_H

#include <stddef.h>

struct digest {
    char text[65];
};

struct digest digest_of(const void *bytes, size_t size);

struct digester *digester_begin(void);
void digester_add(struct digester *self, const void *bytes, size_t size);
struct digest digester_end(struct digester *self); /* and frees it */

#endif
