/* The input is a file that a user names as a program, or that lies among its libraries. */
#include <link.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/os/elf_file.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum {
    MOST_NAMES = 1024 /* of one kind, however the file's lists loop or overlap */
};

static void check_name(const char *name, const uint8_t *data, size_t size)
{
    if (name && !memmem(data, size, name, strlen(name)))
        abort();
}

/* The byte at `rpath_offset` is overwritten in the shipped copy. */
static void check_links(const struct elf_links *links, const uint8_t *data, size_t size)
{
    if (links->needed.count > MOST_NAMES || links->versions.count > MOST_NAMES || links->glibc < 0)
        abort();
    if (links->rpath_offset && (!links->search_path || (size_t)links->rpath_offset >= size ||
                                data[links->rpath_offset] != DT_RPATH))
        abort();
    check_name(links->search_path, data, size);
    for (int i = 0; i < links->needed.count; i++)
        check_name(links->needed.items[i], data, size);
}

static bool names_mpi(const struct elf_links *links)
{
    for (int i = 0; i < links->needed.count; i++)
        if (starts_with(links->needed.items[i], "libmpi") && links->needed.items[i][6] != 'r')
            return true;
    return false;
}

/* Such a program is spared all that MPI needs, so none of its libraries may be overlooked. */
static void check_self_contained(const struct elf_links *links)
{
    for (int i = 0; i < links->needed.count; i++)
        if (strstr(links->needed.items[i], ".so") &&
            !starts_with(links->needed.items[i], "libc.so"))
            abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int fd = memfd_create("elf", 0);
    struct elf_links links;
    char path[32];

    if (fd < 0 || write(fd, data, size) != (ssize_t)size)
        abort();
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    bool has_magic = size >= sizeof(ElfW(Ehdr)) && memcmp(data, ELFMAG, SELFMAG) == 0;
    bool is_read = elf_read_links(path, &links), has_version = elf_has_version(path, "IBVERBS_1.1");
    const char *obstacle = elf_preload_obstacle(path), *machine = elf_machine_name(links.machine);
    struct elf_identity identity = elf_identify(path, 0);
    const char *id = identity.build_id;

    check_links(&links, data, size);
    if (elf_is_self_contained(path))
        check_self_contained(&links);
    if (has_version)
        check_name("IBVERBS_1.1", data, size);
    if (elf_needs_mpi(path) != names_mpi(&links) ||
        (id && (strlen(id) % 2 || id[strspn(id, "0123456789abcdef")])))
        abort();
    if (has_magic ? (!is_read && !obstacle) || (links.has_interpreter && obstacle)
                  : is_read || obstacle || machine)
        abort();
    if (is_read)
        elf_links_clear(&links); /* otherwise any that it holds is a leak */
    else if (id || has_version)
        abort();
    elf_identity_clear(&identity);
    close(fd);
    return 0;
}
