/* Puts a file's bytes in the program, as NAME_start to NAME_end, with a NUL after them. The
 * Makefile must name the file as a prerequisite of the object. */
#ifndef MUSTER_UTIL_EMBED_H
#define MUSTER_UTIL_EMBED_H

#define EMBED(name, file)                                                                          \
    __asm__(".pushsection .rodata\n" #name "_start:\n.incbin \"" file "\"\n" #name                 \
            "_end:\n.byte 0\n.popsection");                                                        \
    __attribute__((visibility("hidden"))) extern const char name##_start[], name##_end[]

#endif
