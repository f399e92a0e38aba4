/* Errors for people. A function that can fail takes a `struct error` owned by its caller, and
 * returns -1 or NULL with one sentence in it: what failed, the cause, what to do. */
#ifndef MUSTER_UTIL_ERROR_H
#define MUSTER_UTIL_ERROR_H

struct error {
    char text[1024];
};

/* Replaces the text. The arguments may include err->text, to add context. */
void error_set(struct error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Calls error_set() and yields -1. It is a macro so that static analysis sees the value. */
#define fail(err, ...) (error_set((err), __VA_ARGS__), -1)

/* Prints "muster: " and the message as one line on this process's stderr. */
void complain(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
