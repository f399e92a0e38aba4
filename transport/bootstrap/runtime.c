#include "transport/bootstrap/runtime.h"

#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "util/alloc.h"
#include "util/file.h"
#include "util/os/libraries.h"

static int add_loaded(struct dl_phdr_info *object, size_t size, void *paths)
{
    (void)size;
    if (object->dlpi_name[0] == '/' && !library_is_glibc(basename(object->dlpi_name)))
        strv_add(paths, object->dlpi_name);
    return 0;
}

void runtime_next(struct runtime_file *file)
{
    CLEANUP(strv_clear) struct strv paths = {0};

    runtime_close(file);
    /* All of glibc, since a libpmix that the daemon loads must not mix the host's parts with ours.
     */
    libraries_own_glibc(&paths);
    dl_iterate_phdr(add_loaded, &paths);
    while (file->content.size == 0 && file->next < paths.count)
        file->content.start = file_map(paths.items[file->next++], &file->content.size);
    if (file->content.size)
        snprintf(file->line, sizeof file->line, "%s %zu\n",
                 file->next == 1 ? "ld.so" : basename(paths.items[file->next - 1]),
                 file->content.size);
    else
        snprintf(file->line, sizeof file->line, "\n");
}

void runtime_close(struct runtime_file *file)
{
    if (file->content.size)
        munmap((void *)file->content.start, file->content.size);
    file->content = (struct bytes){0};
}
