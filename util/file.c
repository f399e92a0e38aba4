#include "util/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/alloc.h"

char *file_read(const char *path, size_t limit, size_t *size)
{
    FILE *file = fopen(path, "re");

    if (file == NULL)
        return NULL;
    char *text = xmalloc(limit + 1);
    size_t got = fread(text, 1, limit, file);
    int error = ferror(file) ? errno : 0;

    fclose(file);
    text[got] = '\0';
    if (size)
        *size = got;
    if (error == 0)
        return xreallocarray(text, got + 1, 1);
    free(text);
    errno = error;
    return NULL;
}

char *file_read_start(const char *path, size_t limit)
{
    struct stat status;
    char *text =
        stat(path, &status) == 0 && S_ISREG(status.st_mode) ? file_read(path, limit, NULL) : NULL;

    return text ? text : xstrdup("");
}

struct kernel_text file_read_kernel(const char *path_format, ...)
{
    struct kernel_text file;
    va_list arguments;

    va_start(arguments, path_format);
    vsnprintf(file.text, sizeof file.text, path_format, arguments);
    va_end(arguments);
    int fd = open(file.text, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, file.text, sizeof file.text - 1);

    if (fd >= 0)
        close(fd);
    file.text[size > 0 ? size - (file.text[size - 1] == '\n') : 0] = '\0';
    return file;
}

bool file_read_pieces(struct strv *pieces, char separator, const char *path_format, ...)
{
    char path[PATH_MAX], *piece = NULL;
    size_t capacity = 0;
    va_list arguments;

    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);
    FILE *file = fopen(path, "re");

    if (file == NULL)
        return false;
    for (ssize_t size; (size = getdelim(&piece, &capacity, separator, file)) > 0;)
        strv_take(pieces, xstrndup(piece, (size_t)size - (piece[size - 1] == separator)));
    free(piece);
    fclose(file);
    return true;
}

char *file_map(const char *path, size_t *size)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    size_t end = fd < 0 ? 0 : (size_t)lseek(fd, 0, SEEK_END);
    char *start = fd < 0 ? MAP_FAILED : mmap(NULL, end, PROT_READ, MAP_PRIVATE, fd, 0);

    if (fd >= 0)
        close(fd);
    *size = start == MAP_FAILED ? 0 : end;
    return *size ? start : NULL;
}

bool file_replace(const char *path, const void *bytes, size_t size, unsigned mode)
{
    CLEANUP_FREE char *draft = xasprintf("%s.XXXXXX", path);
    int fd = mkostemp(draft, O_CLOEXEC);

    if (fd < 0)
        return false;
    errno = ENOSPC; /* which a short write does not set */
    bool is_whole =
        write(fd, bytes, size) == (ssize_t)size && fchmod(fd, mode) == 0 && fsync(fd) == 0;
    bool is_there = close(fd) == 0 && is_whole && rename(draft, path) == 0;
    int cause = errno;

    if (!is_there)
        unlink(draft);
    errno = cause;
    return is_there;
}
