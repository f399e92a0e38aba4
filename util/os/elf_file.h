/* Reads how an ELF program or library is linked. */
#ifndef MUSTER_UTIL_OS_ELF_FILE_H
#define MUSTER_UTIL_OS_ELF_FILE_H

#include "util/strv.h"

struct elf_links {
    int machine; /* EM_X86_64... */
    bool has_interpreter;
    struct strv needed;
    struct strv versions; /* the symbol versions needed, as "LIBRARY VERSION", except glibc's */
    char *search_path;    /* or NULL */
    long rpath_offset; /* if that path is a DT_RPATH, the file offset of the tag's low byte; or 0 */
    int glibc;         /* the highest x of the versions GLIBC_2.x that it needs */
};

/* Returns false, and leaves nothing to clear, unless it is an ELF file of this word size. */
bool elf_read_links(const char *path, struct elf_links *links);
void elf_links_clear(struct elf_links *links);
bool elf_needs_mpi(const char *path); /* directly, not through another library */

char *elf_interpreter(const char *path); /* its loader, for the caller to free; or NULL */
bool elf_imports(const char *path, const char *symbol);

/* Whether the library has symbols of that version. */
bool elf_has_version(const char *path, const char *version);

char *elf_build_id(const char *path); /* in hexadecimal, for the caller to free; or NULL */

/* What a section holds plus a NUL, for the caller to free; or NULL. It need not be loaded. */
char *elf_section(const char *path, const char *name);

/* As uname(1) calls it; NULL if it is none that muster knows. */
const char *elf_machine_name(int machine);

/* Whether the program is known to use no library but libc, and to start or load no other code. */
bool elf_is_self_contained(const char *path);

/* Why the program would not load a library of ours from LD_PRELOAD, as words to follow "it is".
 * NULL if it would, or is no ELF file. */
const char *elf_preload_obstacle(const char *path);

#endif
