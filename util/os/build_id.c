#include "util/os/build_id.h"

#include <link.h>
#include <stddef.h>

#include "util/alloc.h"
#include "util/hex.h"

static size_t padded(size_t size)
{
    return (size + 3) & ~(size_t)3;
}

static char *find_id(const unsigned char *notes, size_t size)
{
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
        const ElfW(Nhdr) *note = (const void *)(notes + at);

        at += sizeof *note + padded(note->n_namesz);
        if (note->n_type == NT_GNU_BUILD_ID)
            return hex_encode(notes + at, note->n_descsz);
        at += padded(note->n_descsz);
    }
    return NULL;
}

char *build_id(void)
{
    /* The linker's name for where it mapped the start of the file, the notes among it. */
    extern const unsigned char file[] __asm__("__ehdr_start");
    const ElfW(Ehdr) *header = (const void *)file;
    const ElfW(Phdr) *segments = (const void *)(file + header->e_phoff);
    char *id = NULL;

    for (int i = 0; id == NULL && i < header->e_phnum; i++)
        if (segments[i].p_type == PT_NOTE)
            id = find_id(file + segments[i].p_offset, segments[i].p_filesz);
    return id ? id : xstrdup("");
}
