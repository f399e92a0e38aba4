/* Preloaded into the ranks of a job whose hosts have each their own copy of its directory.
 *
 * An MPI library creates a file on one rank, and then opens it on the others. On the other hosts
 * that fails, and the job hangs or writes nothing. So here every rank creates it. Each host then
 * has a version with its own ranks' bytes, and muster reports that they differ. */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

/* The same in Open MPI and in the MPICH family. */
enum {
    MODE_CREATE = 1,
    MODE_EXCL = 64,
    ERR_OTHER = 15 /* or a neighbouring class, which will do */
};

/* A handle is an int or a pointer, and travels in one register either way. */
typedef int file_open(uintptr_t comm, const char *name, int mode, uintptr_t info, void *file);
typedef int barrier(uintptr_t comm);

file_open MPI_File_open, PMPI_File_open;

/* NOLINTBEGIN(bugprone-reserved-identifier) */
const char *__asan_default_options(void);

/* ASan would refuse to run behind a preloaded library. */
const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
/* NOLINTEND(bugprone-reserved-identifier) */

static int find_library(struct dl_phdr_info *object, size_t size, void *path)
{
    const char *slash = strrchr(object->dlpi_name, '/'), *name = slash ? slash + 1 : "";

    (void)size;
    if (strncmp(name, "libmpi", strlen("libmpi")) != 0)
        return 0;
    *(const char **)path = object->dlpi_name;
    return strncmp(name, "libmpi.", strlen("libmpi.")) == 0 ||
           strncmp(name, "libmpi-", strlen("libmpi-")) == 0;
}

/* Python loads the MPI library privately, where RTLD_NEXT does not look. */
static void *find_next(const char *symbol)
{
    void *next = dlsym(RTLD_NEXT, symbol);
    const char *path = NULL;

    if (next == NULL)
        dl_iterate_phdr(find_library, &path);
    void *library = path ? dlopen(path, RTLD_LAZY | RTLD_NOLOAD) : NULL;

    return library ? dlsym(library, symbol) : next;
}

/* Returns the mode to open the file with. */
static int create_here(uintptr_t comm, const char *name, int mode)
{
    const char *path =
        strncmp(name, "ufs:", 4) == 0 || strncmp(name, "nfs:", 4) == 0 ? name + 4 : name;
    barrier *wait_for_all = (barrier *)find_next("PMPI_Barrier");

    if (!(mode & MODE_CREATE) || strchr(path, ':') || wait_for_all == NULL)
        return mode;
    bool exists = access(path, F_OK) == 0;

    if (mode & MODE_EXCL) /* no rank may take another's new file for an old one */
        wait_for_all(comm);
    int fd = exists ? -1 : open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);

    if (fd >= 0)
        close(fd);
    return exists ? mode : mode & ~MODE_EXCL;
}

static int open_file(const char *symbol, uintptr_t comm, const char *name, int mode, uintptr_t info,
                     void *file)
{
    file_open *next = (file_open *)find_next(symbol);

    return next ? next(comm, name, name ? create_here(comm, name, mode) : mode, info, file)
                : ERR_OTHER;
}

int MPI_File_open(uintptr_t comm, const char *name, int mode, uintptr_t info, void *file)
{
    return open_file("MPI_File_open", comm, name, mode, info, file);
}

int PMPI_File_open(uintptr_t comm, const char *name, int mode, uintptr_t info, void *file)
{
    return open_file("PMPI_File_open", comm, name, mode, info, file);
}
