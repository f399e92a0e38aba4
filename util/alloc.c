#include "util/alloc.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/status.h"

void out_of_memory(void)
{
    fputs("muster: out of memory; raise the limit (ulimit -v) or run a smaller job\n", stderr);
    _exit(STATUS_HOST_LOST);
}

void *must_have(void *allocated)
{
    if (allocated == NULL)
        out_of_memory();
    return allocated;
}

void *xmalloc(size_t size)
{
    return must_have(malloc(size ? size : 1));
}

void *xcalloc(size_t count, size_t size)
{
    return must_have(calloc(count ? count : 1, size ? size : 1));
}

void *xreallocarray(void *old, size_t count, size_t size)
{
    return must_have(reallocarray(old, count ? count : 1, size ? size : 1));
}

void *xmemdup(const void *bytes, size_t size)
{
    void *copy = xmalloc(size);

    return size ? memcpy(copy, bytes, size) : copy;
}

char *xstrdup(const char *text)
{
    return text ? must_have(strdup(text)) : NULL;
}

char *xstrndup(const char *text, size_t size)
{
    return must_have(strndup(text, size));
}

char *xvasprintf(const char *format, va_list arguments)
{
    char *text;

    if (vasprintf(&text, format, arguments) < 0)
        out_of_memory();
    return text;
}

char *xasprintf(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    char *text = xvasprintf(format, arguments);
    va_end(arguments);
    return text;
}

void *grow_array(void *array, size_t count, size_t size)
{
    if (array == NULL || (count & (count - 1)) == 0)
        array = xreallocarray(array, count ? count * 2 : 1, size);
    memset((char *)array + count * size, 0, size);
    return array;
}

static ssize_t append_text(void *cookie, const char *bytes, size_t size)
{
    struct text *text = cookie;

    if (text->size + size >= text->capacity) {
        text->capacity = text->size * 2 + size + 1;
        text->bytes = xreallocarray(text->bytes, text->capacity, 1);
    }
    memcpy(text->bytes + text->size, bytes, size);
    text->size += size;
    text->bytes[text->size] = '\0';
    return (ssize_t)size;
}

/* Serves ftell() and no more. */
static int tell_text(void *cookie, off64_t *offset, int whence)
{
    if (*offset != 0 || whence != SEEK_CUR)
        return -1;
    *offset = (off64_t)((struct text *)cookie)->size;
    return 0;
}

/* glibc's open_memstream() drops what it has no memory for, and neither ferror() nor fclose() says
 * so. */
FILE *text_open(struct text *text)
{
    static const cookie_io_functions_t functions = {.write = append_text, .seek = tell_text};

    *text = (struct text){.bytes = xcalloc(1, 1), .capacity = 1};
    text->file = must_have(fopencookie(text, "w", functions));
    return text->file;
}

char *text_close(struct text *text)
{
    fclose(text->file);
    text->file = NULL;
    return text->bytes;
}

void free_pointer_at(void *address)
{
    free(*(void **)address);
}

void free_secret(char *text)
{
    if (text)
        explicit_bzero(text, strlen(text));
    free(text);
}
