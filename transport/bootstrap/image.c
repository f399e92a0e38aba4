#include "transport/bootstrap/image.h"

#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* packaging/release adds it. It is not loaded, so hosts are not sent it with the first image. */
#define OTHER_SECTION ".muster.other"

static size_t loaded_size(void)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    const ElfW(Phdr) *segments = (const void *)getauxval(AT_PHDR);
    size_t size = 0;

    for (size_t i = 0; i < getauxval(AT_PHNUM); i++)
        if (segments[i].p_offset + segments[i].p_filesz > size)
            size = segments[i].p_offset + segments[i].p_filesz;
    return size;
}

static void add_image(struct images *images, size_t start, size_t size)
{
    images->items[images->count++] =
        (struct image){elf_identify(OWN_PROGRAM, start), {images->file.start + start, size}};
}

int images_open(struct images *images, struct error *err)
{
    struct stat status;
    int fd = open(OWN_PROGRAM, O_RDONLY | O_CLOEXEC);
    ElfW(Ehdr) *header =
        fd < 0 || fstat(fd, &status) < 0
            ? MAP_FAILED
            : mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);

    if (header == MAP_FAILED)
        error_set(err, "cannot read muster's own file to send it: %m; use --daemon-path");
    if (fd >= 0)
        close(fd);
    if (header == MAP_FAILED)
        return -1;
    images->file = (struct bytes){(const char *)header, (size_t)status.st_size};
    struct elf_section other = elf_find_section(OWN_PROGRAM, OTHER_SECTION);

    add_image(images, 0, loaded_size());
    if (other.size)
        add_image(images, other.offset, other.size);
    /* A build from source may be for a machine that elf_machine_name() does not know. */
    uname(&images->system);
    images->items[0].identity.machine = images->system.machine;
    header->e_shoff = header->e_shnum = header->e_shstrndx = 0; /* the section table is not sent */
    return 0;
}

void images_close(struct images *images)
{
    for (int i = 0; i < images->count; i++)
        elf_identity_clear(&images->items[i].identity);
    if (images->file.start)
        munmap((void *)images->file.start, images->file.size);
    *images = (struct images){0};
}
