#include "transport/bootstrap/image.h"

#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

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

int image_open(struct bytes *image, struct error *err)
{
    size_t size = loaded_size();
    int fd = open(OWN_PROGRAM, O_RDONLY | O_CLOEXEC);
    ElfW(Ehdr) *header =
        fd < 0 ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);

    if (header == MAP_FAILED)
        error_set(err, "cannot read muster's own file to send it: %m; use --daemon-path");
    if (fd >= 0)
        close(fd);
    if (header == MAP_FAILED)
        return -1;
    header->e_shoff = header->e_shnum = header->e_shstrndx = 0; /* the section table is not sent */
    *image = (struct bytes){(const char *)header, size};
    return 0;
}

void image_close(struct bytes *image)
{
    if (image->start)
        munmap((void *)image->start, image->size);
    *image = (struct bytes){0};
}
