#include "util/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "util/alloc.h"

void error_set(struct error *err, const char *format, ...)
{
    struct error next;
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(next.text, sizeof next.text, format, arguments);
    va_end(arguments);
    *err = next;
}

void complain(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    CLEANUP_FREE char *message = xvasprintf(format, arguments);
    va_end(arguments);
    fprintf(stderr, "muster: %s\n", message);
}
