#include "transport/bootstrap/runtime.h"

#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "util/os/libraries.h"
#include "util/path.h"

static int add_loaded(struct dl_phdr_info *object, size_t size, void *paths)
{
    (void)size;
    if (object->dlpi_name[0] == '/' && !library_is_glibc(basename(object->dlpi_name)))
        strv_add(paths, object->dlpi_name);
    return 0;
}

/* All of glibc, since a libpmix that the daemon loads must not mix the host's parts with ours. */
static void list_files(struct strv *paths)
{
    char *folder = libraries_own_folder();

    strv_add(paths, libraries_own_loader());
    for (const char *const *name = glibc_libraries; *name; name++)
        strv_take(paths, path_from(folder, *name));
    dl_iterate_phdr(add_loaded, paths);
    free(folder);
}

static struct bytes map_file(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0)
        return (struct bytes){0};
    size_t size = (size_t)lseek(fd, 0, SEEK_END);
    const char *start = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);

    close(fd);
    return start == MAP_FAILED ? (struct bytes){0} : (struct bytes){start, size};
}

void runtime_next(struct runtime_file *file)
{
    struct strv paths = {0};

    runtime_close(file);
    list_files(&paths);
    while (file->content.size == 0 && file->next < paths.count)
        file->content = map_file(paths.items[file->next++]);
    if (file->content.size)
        snprintf(file->line, sizeof file->line, "%s %zu\n",
                 file->next == 1 ? "ld.so" : basename(paths.items[file->next - 1]),
                 file->content.size);
    else
        snprintf(file->line, sizeof file->line, "\n");
    strv_clear(&paths);
}

void runtime_close(struct runtime_file *file)
{
    if (file->content.size)
        munmap((void *)file->content.start, file->content.size);
    file->content = (struct bytes){0};
}
