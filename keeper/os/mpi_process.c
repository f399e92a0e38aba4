#include "keeper/os/mpi_process.h"

#include <glob.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <unistd.h>

#include "keeper/os/processes.h"
#include "util/alloc.h"

/* MPICH and Intel MPI export no variable that tells. But of the data that starts as zeroes, loading
 * any MPI library sets a few dozen bytes at most, and MPI_Init thousands. */
enum {
    LEAST_BYTES_SET = 200,
    MOST_BYTES_READ = 8 << 20,
    CHUNK_BYTES = 64 << 10
};

enum {
    MOST_MS_TO_STOP = 200
};

static bool read_memory(pid_t pid, uintptr_t address, void *bytes, size_t size)
{
    struct iovec theirs = {(void *)address, size}; /* NOLINT(performance-no-int-to-ptr) */

    return process_vm_readv(pid, &(struct iovec){bytes, size}, 1, &theirs, 1, 0) == (ssize_t)size;
}

/* The first contiguous mappings of the MPI library's file; zeroes if the process has none. */
struct address_range {
    uintptr_t start, end;
};

static struct address_range find_library(pid_t pid)
{
    struct address_range library = {0};
    CLEANUP(strv_clear) struct strv maps = {0};

    file_read_pieces(&maps, '\n', "/proc/%d/maps", pid);
    for (int i = 0; i < maps.count; i++) {
        char *line = maps.items[i], *dash;
        uintptr_t start = strtoul(line, &dash, 16);

        if ((strstr(line, "/libmpi.so") || strstr(line, "/libmpich.so")) &&
            (library.start == 0 || start == library.end))
            library = (struct address_range){library.start ? library.start : start,
                                             strtoul(dash + 1, NULL, 16)};
    }
    return library;
}

bool mpi_process_has_library(pid_t pid)
{
    return find_library(pid).start != 0;
}

static bool is_in_use(pid_t pid, uintptr_t start, size_t size)
{
    static const char zeroes[CHUNK_BYTES];
    char bytes[CHUNK_BYTES];
    int count = 0;

    for (size_t done = 0, part; done < size && count < LEAST_BYTES_SET; done += part) {
        part = MIN(size - done, sizeof bytes);
        if (!read_memory(pid, start + done, bytes, part))
            return false;
        for (size_t i = memcmp(bytes, zeroes, part) ? 0 : part; i < part; i++)
            count += bytes[i] != 0;
    }
    return count >= LEAST_BYTES_SET;
}

bool mpi_process_is_initialized(pid_t pid)
{
    struct address_range library = find_library(pid);
    ElfW(Ehdr) header;
    ElfW(Phdr) segment;

    if (library.start == 0 || !read_memory(pid, library.start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_phentsize != sizeof segment)
        return false;
    for (size_t i = 0; i < header.e_phnum; i++) {
        if (!read_memory(pid, library.start + header.e_phoff + i * sizeof segment, &segment,
                         sizeof segment))
            return false;
        uintptr_t start = library.start + segment.p_vaddr;

        /* Until the loader has put the zeroes there, the file shows in their place. */
        if (segment.p_type == PT_LOAD && start + segment.p_memsz > library.end)
            return is_in_use(pid, start + segment.p_filesz,
                             MIN(segment.p_memsz - segment.p_filesz, MOST_BYTES_READ));
    }
    return false;
}

static void remove_if_segment(pid_t pid, const char *link)
{
    static const char *const stems[] = {"/dev/shm/open_mpi.", "/dev/shm/sm_segment.",
                                        "/dev/shm/vader_segment.", "/dev/shm/mpich_shm_",
                                        "/dev/shm/ucx_shm_posix_"};
    char path[PATH_MAX] = "";
    int root = snprintf(path, sizeof path, "/proc/%d/root", pid);

    if (readlink(link, path + root, sizeof path - (size_t)root - 1) < 0)
        return;
    for (int i = 0; i < COUNT_OF(stems); i++)
        if (starts_with(path + root, stems[i]))
            unlink(path);
}

/* A file that is being made is open or mapped, which proves it to be this process's. */
void mpi_process_halt(pid_t pid)
{
    char pattern[48];
    CLEANUP(globfree) glob_t links = {0};

    kill(pid, SIGSTOP);
    for (int ms = 0; ms < MOST_MS_TO_STOP && !process_is_exiting(pid) &&
                     !strstr(file_read_kernel("/proc/%d/stat", pid).text, ") T ");
         ms++)
        usleep(1000);
    snprintf(pattern, sizeof pattern, "/proc/%d/{fd,map_files}/*", pid);
    glob(pattern, GLOB_BRACE | GLOB_NOSORT, NULL, &links);
    for (size_t i = 0; i < links.gl_pathc; i++)
        remove_if_segment(pid, links.gl_pathv[i]);
}
