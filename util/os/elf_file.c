#include "util/os/elf_file.h"

#include <fcntl.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/strv.h"

enum {
    MOST_SEGMENTS = 32,
    MOST_TAGS = 128,
    MOST_NAME_BYTES = 16 << 10
};

struct elf_file {
    int fd;
    ElfW(Phdr) segments[MOST_SEGMENTS];
    int segment_count;
};

static bool read_segments(struct elf_file *file)
{
    ElfW(Ehdr) header;

    if (read(file->fd, &header, sizeof header) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phentsize != sizeof(ElfW(Phdr)) ||
        header.e_phnum > MOST_SEGMENTS)
        return false;
    file->segment_count = header.e_phnum;
    return pread(file->fd, file->segments, sizeof file->segments, (off_t)header.e_phoff) > 0;
}

/* Reads the names of its libraries and symbols. Returns their size; -1 if they do not fit. */
static ssize_t read_names(const struct elf_file *file, char names[MOST_NAME_BYTES])
{
    const ElfW(Phdr) *end = file->segments + file->segment_count;
    ElfW(Dyn) tags[MOST_TAGS] = {0};
    size_t address = 0, size = 0;

    for (const ElfW(Phdr) *at = file->segments; at < end; at++)
        if (at->p_type == PT_DYNAMIC && pread(file->fd, tags, sizeof tags, (off_t)at->p_offset) < 0)
            return -1;
    for (int i = 0; i < MOST_TAGS && tags[i].d_tag != DT_NULL; i++) {
        address = tags[i].d_tag == DT_STRTAB ? tags[i].d_un.d_ptr : address;
        size = tags[i].d_tag == DT_STRSZ ? tags[i].d_un.d_val : size;
    }
    for (const ElfW(Phdr) *at = file->segments; size < MOST_NAME_BYTES && at < end; at++)
        if (at->p_type == PT_LOAD && address - at->p_vaddr < at->p_filesz)
            return pread(file->fd, names, size, (off_t)(at->p_offset + address - at->p_vaddr));
    return -1;
}

static bool leads_elsewhere(const char *name)
{
    static const char *const signs[] = {"exec", "posix_spawn", "system", "popen", "dlopen"};

    for (int i = 0; i < COUNT_OF(signs); i++)
        if (strstr(name, signs[i]))
            return true;
    return strstr(name, ".so") && !starts_with(name, "libc.so");
}

bool elf_is_self_contained(const char *path)
{
    struct elf_file file = {.fd = open(path, O_RDONLY | O_CLOEXEC)};
    char names[MOST_NAME_BYTES];

    if (file.fd < 0)
        return false;
    ssize_t size = read_segments(&file) ? read_names(&file, names) : -1;
    close(file.fd);
    if (size <= 0)
        return false;
    names[size] = '\0';
    for (const char *name = names; name < names + size; name += strlen(name) + 1)
        if (leads_elsewhere(name))
            return false;
    return true;
}
