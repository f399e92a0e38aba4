#include "keeper/start/shims.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/embed.h"

EMBED(tunnel, "tunnel.so");
EMBED(mpi_io, "mpi_io.so");

static const struct {
    const char *name, *start, *end;
} shims[] = {
    [SHIM_TUNNEL] = {"tunnel.so", tunnel_start, tunnel_end},
    [SHIM_MPI_IO] = {"mpi_io.so", mpi_io_start, mpi_io_end},
};

/* LD_PRELOAD has no quoting. */
static bool can_hold_code(struct private_directory *directory)
{
    struct statvfs system;
    struct error ignored;

    return !strpbrk(directory->path, ": $") && run_files_make(directory, &ignored) == 0 &&
           statvfs(directory->path, &system) == 0 && !(system.f_flag & ST_NOEXEC);
}

static int write_library(enum shim shim, const char *path, struct error *err)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0700);
    ssize_t size = shims[shim].end - shims[shim].start;

    if (fd < 0)
        return errno == EEXIST ? 0 : fail(err, "cannot write %s: %m", path);
    bool is_whole = write(fd, shims[shim].start, (size_t)size) == size;
    if (close(fd) == 0 && is_whole)
        return 0;
    unlink(path);
    return fail(err, "cannot write %s: no room", path);
}

int shim_preload(enum shim shim, struct run_files *files, struct strv *env, struct error *err)
{
    const struct private_directory *directory = can_hold_code(&files->temporary) ? &files->temporary
                                                : can_hold_code(&files->shared_memory)
                                                    ? &files->shared_memory
                                                    : NULL;
    const char *others = env_get(env, "LD_PRELOAD");

    if (directory == NULL)
        return fail(err, "neither its TMPDIR nor /dev/shm can hold a library to run");
    CLEANUP_FREE char *path = xasprintf("%s" SHIM_STEM "%s", directory->path, shims[shim].name);
    int result = write_library(shim, path, err);
    if (result == 0 && !(others && strstr(others, path))) {
        CLEANUP_FREE char *list =
            xasprintf("%s%s%s", others ? others : "", others && *others ? ":" : "", path);

        env_set(env, "LD_PRELOAD", list);
    }
    return result;
}
