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

/* The first object is the program itself. */
static int visit_program(struct dl_phdr_info *info, size_t size, void *result)
{
    char **id = result;

    (void)size;
    for (int i = 0; *id == NULL && i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];

        if (segment->p_type == PT_NOTE) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
            *id = find_id((const void *)(info->dlpi_addr + segment->p_vaddr), segment->p_memsz);
    }
    return 1;
}

char *build_id(void)
{
    char *id = NULL;

    dl_iterate_phdr(visit_program, &id);
    return id ? id : xstrdup("");
}
