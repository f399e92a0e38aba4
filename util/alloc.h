/* Allocation that cannot fail: out of memory ends the process with a message.
 * The caller owns every result and releases it with free(). */
#ifndef MUSTER_UTIL_ALLOC_H
#define MUSTER_UTIL_ALLOC_H

#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* Appends a zeroed element to a heap array and yields its address. The array's capacity is
 * implied by `count`, so it must start as NULL and grow only through APPEND; it may shrink. */
#define APPEND(array, count)                                                                       \
    ((array) = grow_array((array), (size_t)(count), sizeof(__typeof__(*(array)))),                 \
     &(array)[(count)++])

/* Put before the declaration of a local variable, which must have an initializer. The first calls
 * `function` with the variable's address when its block is left, and the second frees a pointer. */
#define CLEANUP(function) __attribute__((cleanup(function), unused))
#define CLEANUP_FREE CLEANUP(free_pointer_at)
void free_pointer_at(void *address);

_Noreturn void out_of_memory(void);

/* Returns a pointer that another library allocated, or ends the process if it is NULL. */
void *must_have(void *allocated) __attribute__((returns_nonnull));

void *xmalloc(size_t size) __attribute__((returns_nonnull));
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xreallocarray(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
void *xmemdup(const void *bytes, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text); /* NULL stays NULL */
char *xstrndup(const char *text, size_t size) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
char *xvasprintf(const char *format, va_list arguments) __attribute__((format(printf, 1, 0)));
void free_secret(char *text); /* wipes it first; accepts NULL */
void *grow_array(void *array, size_t count, size_t size) __attribute__((returns_nonnull));

/* Text built with stdio: text_open(), print to the result, then take it with text_close(). */
struct text {
    FILE *file;
    char *bytes;
    size_t size, capacity;
};

FILE *text_open(struct text *text);
char *text_close(struct text *text);

#endif
