/* Reading the user's ssh files, and the base64 in them. The caller frees each result. */
#ifndef MUSTER_TRANSPORT_SSH_CONFIG_FILES_H
#define MUSTER_TRANSPORT_SSH_CONFIG_FILES_H

#include <stddef.h>
#include <sys/stat.h>

#include "transport/protocol/frame.h"

/* Returns NULL and sets errno for what is missing, unreadable, huge, or holds a NUL; also for a
 * pipe or device, which could block. /dev/null is an empty file. */
char *ssh_file_read(const char *path, struct stat *status);

/* Expands a leading "~/". */
char *ssh_file_path(const char *path, const char *home);

char *base64_encode(struct bytes bytes);

/* Returns NULL unless `text` is exactly what base64_encode() would give. */
char *base64_decode(const char *text, size_t *size);

/* Takes a string in the SSH wire format off the front of `rest`; its start is NULL if none is. */
struct bytes ssh_take_string(struct bytes *rest);
bool ssh_string_is(struct bytes string, const char *text);

#endif
