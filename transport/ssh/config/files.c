#include "transport/ssh/config/files.h"

#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/strv.h"

enum {
    LARGEST_FILE = 256 << 20
};

/* Not file_read(): the owner, mode and size must be those of the very file that is read. */
char *ssh_file_read(const char *path, struct stat *status)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    char *text = NULL;

    if (fd < 0)
        return NULL;
    if (fstat(fd, status) == 0 && status->st_size <= LARGEST_FILE &&
        (S_ISREG(status->st_mode) || strcmp(path, "/dev/null") == 0))
        text = xcalloc((size_t)status->st_size + 1, 1);
    if (text && (read(fd, text, (size_t)status->st_size) != status->st_size ||
                 strlen(text) != (size_t)status->st_size)) {
        free(text);
        text = NULL;
    }
    close(fd);
    errno = EINVAL;
    return text;
}

char *ssh_file_path(const char *path, const char *home)
{
    return starts_with(path, "~/") ? xasprintf("%s%s", home, path + 1) : xstrdup(path);
}

char *base64_encode(struct bytes bytes)
{
    unsigned char *text = xmalloc(bytes.size / 3 * 4 + 5);

    EVP_EncodeBlock(text, (const unsigned char *)bytes.start, (int)bytes.size);
    return (char *)text;
}

char *base64_decode(const char *text, size_t *size)
{
    size_t length = strlen(text);
    char *bytes = xmalloc(length + 1);
    int padded = EVP_DecodeBlock((unsigned char *)bytes, (const unsigned char *)text, (int)length);

    if (padded >= 3) {
        *size = (size_t)padded - (text[length - 1] == '=') - (text[length - 2] == '=');
        CLEANUP_FREE char *again = base64_encode((struct bytes){bytes, *size});
        bool exact = strcmp(again, text) == 0;

        if (exact)
            return bytes;
    }
    free(bytes);
    return NULL;
}

struct bytes ssh_take_string(struct bytes *rest)
{
    uint32_t size;

    if (rest->size < sizeof size)
        return (struct bytes){0};
    memcpy(&size, rest->start, sizeof size);
    size = ntohl(size);
    if (size > rest->size - sizeof size)
        return (struct bytes){0};
    struct bytes string = {rest->start + sizeof size, size};

    *rest = (struct bytes){string.start + size, rest->size - sizeof size - size};
    return string;
}

bool ssh_string_is(struct bytes string, const char *text)
{
    return string.start && string.size == strlen(text) &&
           memcmp(string.start, text, string.size) == 0;
}
