/* For targets whose input becomes files. Each input has a directory of its own, so only one that
 * fails leaves anything behind. */
#ifndef MUSTER_TESTS_FUZZ_SCRATCH_H
#define MUSTER_TESTS_FUZZ_SCRATCH_H

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "transport/protocol/frame.h"
#include "util/alloc.h"
#include "util/path.h"

/* In memory if possible, which is several times as fast. */
static inline char *scratch_make(void)
{
    char *folder = path_from(access("/dev/shm", W_OK) == 0 ? "/dev/shm" : path_temporary_folder(),
                             "fuzz-XXXXXX");

    if (mkdtemp(folder) == NULL)
        abort();
    return folder;
}

/* Makes the directories above the file too. False if the name will not do. */
static inline bool scratch_write(const char *folder, const char *name, struct bytes content)
{
    char *path = xasprintf("%s/%s", folder, name), *parent = path_folder(path);
    int fd = path_make_folders(parent, 0700) == 0 ? creat(path, 0600) : -1;

    if (fd >= 0 && (write(fd, content.start, content.size) < 0 || close(fd) < 0))
        abort();
    free(parent);
    free(path);
    return fd >= 0;
}

static inline void scratch_remove(char *folder)
{
    remove_tree(folder);
    if (access(folder, F_OK) == 0)
        abort();
    free(folder);
}

#endif
