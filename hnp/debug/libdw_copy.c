#include "hnp/debug/libdw_copy.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "util/alloc.h"
#include "util/file.h"
#include "util/os/elf_file.h"
#include "util/os/libraries.h"

static int append_file(FILE *out, const char *path)
{
    size_t size;
    char *bytes = file_map(path, &size);

    if (bytes) {
        fwrite(bytes, 1, size, out);
        munmap(bytes, size);
    }
    return (int)size;
}

static void perform(struct task *task)
{
    struct libdw_copy *copy = (struct libdw_copy *)task;
    CLEANUP(strv_clear) struct strv folders = {0}, paths = {0};
    FILE *out = text_open(&copy->content);

    libraries_system_folders(&folders);
    char *libdw = libraries_search(&folders, LIBDW_NAME);

    if (libdw) {
        CLEANUP(elf_identity_clear) struct elf_identity identity = elf_identify(libdw, 0);

        copy->machine = identity.machine;
        libraries_add_needed(&paths, libdw, &folders);
        strv_take(&paths, libdw);
    }
    for (int i = 0; i < paths.count; i++)
        *APPEND(copy->sizes.items, copy->sizes.count) = append_file(out, paths.items[i]);
    text_close(&copy->content);
}

static void discard(struct task *task)
{
    CLEANUP_FREE struct libdw_copy *copy = (struct libdw_copy *)task;

    free(copy->sizes.items);
    free(copy->content.bytes);
}

struct libdw_copy *libdw_copy_start(struct context *context)
{
    struct libdw_copy *copy = xmemdup(
        &(struct libdw_copy){.task = {.perform = perform, .discard = discard}}, sizeof *copy);
    struct error ignored; /* it then stays empty */

    task_start(&copy->task, context, &ignored);
    return copy;
}
