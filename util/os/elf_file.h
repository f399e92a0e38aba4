/* Reads how an ELF program or library is linked. */
#ifndef MUSTER_UTIL_OS_ELF_FILE_H
#define MUSTER_UTIL_OS_ELF_FILE_H

#include <stddef.h>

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

/* Each is NULL if the file does not tell. */
struct elf_identity {
    const char *machine; /* as from elf_machine_name() */
    char *loader;
    char *build_id; /* in hexadecimal */
};

/* Reads the ELF file that begins `start` bytes into `path`. */
struct elf_identity elf_identify(const char *path, size_t start);
void elf_identity_clear(struct elf_identity *identity);

/* Where in the file a section lies, which need not be loaded. Zero if there is none. */
struct elf_section {
    size_t offset, size;
};

struct elf_section elf_find_section(const char *path, const char *name);

/* As uname(1) calls it; NULL if it is none that muster knows. */
const char *elf_machine_name(int machine);

/* Whether the program is known to use no library but libc, and to start or load no other code. */
bool elf_is_self_contained(const char *path);

/* Why the program would not load a library of ours from LD_PRELOAD, as words to follow "it is".
 * NULL if it would, or is no ELF file. */
const char *elf_preload_obstacle(const char *path);

#endif
