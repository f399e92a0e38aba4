#include "transport/bootstrap/image_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <link.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/path.h"
#include "util/table.h"

/* As script.c names a copy. */
#define COPY_PATTERN "/*/muster?(-cache-*)/muster-+([0-9a-f])"

bool is_on_nfs(const char *path)
{
    struct statfs system;

    return statfs(path, &system) == 0 && system.f_type == NFS_SUPER_MAGIC;
}

static char *lock_file_of(const char *copy)
{
    CLEANUP_FREE char *folder = path_folder(copy);

    return path_from(folder, LOCK_FILE);
}

static struct flock byte_of(const char *copy, short type)
{
    off_t at = 1 + (off_t)(hash_bytes(basename(copy), strlen(basename(copy))) >> 34);

    return (struct flock){.l_type = type, .l_start = at, .l_len = 1};
}

/* NFS drops its cache of a file that is being locked, so each run would read the copy anew. */
int image_lock_take(void)
{
    const char *copy = program_invocation_name;

    if (fnmatch(COPY_PATTERN, copy, FNM_EXTMATCH) != 0)
        return -1;
    CLEANUP_FREE char *beside = is_on_nfs(copy) ? lock_file_of(copy) : NULL;
    int fd = open(beside ? beside : copy, O_RDONLY | O_CLOEXEC | (beside ? O_CREAT : 0), 0600);
    struct flock byte = byte_of(copy, F_RDLCK);

    if (fd >= 0)
        fcntl(fd, F_OFD_SETLK, &byte);
    return fd;
}

__attribute__((no_sanitize("address", "thread"))) static int read_pages(struct dl_phdr_info *object,
                                                                        size_t size, void *unused)
{
    (void)size, (void)unused;
    for (const ElfW(Phdr) *at = object->dlpi_phdr; at < object->dlpi_phdr + object->dlpi_phnum;
         at++)
        for (size_t i = 0; at->p_type == PT_LOAD && (at->p_flags & PF_R) && i < at->p_filesz;
             i += (size_t)getpagesize())
            /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
            (void)*(volatile const char *)(object->dlpi_addr + at->p_vaddr + i);
    return 0;
}

void image_lock_release(int lock)
{
    if (lock < 0)
        return;
    dl_iterate_phdr(read_pages, NULL);
    close(lock);
}

static bool has_lock(const char *path, struct flock byte)
{
    int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    bool is_locked = fd >= 0 && fcntl(fd, F_OFD_GETLK, &byte) == 0 && byte.l_type != F_UNLCK;

    if (fd >= 0)
        close(fd);
    return is_locked;
}

/* The host that exports a folder does not see it as NFS, so both files count. */
bool image_is_locked(const char *copy)
{
    CLEANUP_FREE char *beside = lock_file_of(copy);

    return has_lock(copy, byte_of(copy, F_WRLCK)) || has_lock(beside, byte_of(copy, F_WRLCK));
}
