#include "util/os/build_id.h"

#include <link.h>
#include <stddef.h>

#include "util/alloc.h"

static size_t padded(size_t size)
{
    return (size + 3) & ~(size_t)3;
}

static void print_id(FILE *out, const unsigned char *notes, size_t size)
{
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= size;) {
        const ElfW(Nhdr) *note = (const void *)(notes + at);

        at += sizeof *note + padded(note->n_namesz);
        for (size_t i = 0; note->n_type == NT_GNU_BUILD_ID && i < note->n_descsz; i++)
            fprintf(out, "%02x", notes[at + i]);
        at += padded(note->n_descsz);
    }
}

/* The first object is the program itself. */
static int visit_program(struct dl_phdr_info *info, size_t size, void *out)
{
    (void)size;
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &info->dlpi_phdr[i];

        if (segment->p_type == PT_NOTE) /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
            print_id(out, (const void *)(info->dlpi_addr + segment->p_vaddr), segment->p_memsz);
    }
    return 1;
}

char *build_id(void)
{
    struct text text;

    dl_iterate_phdr(visit_program, text_open(&text));
    return text_close(&text);
}
