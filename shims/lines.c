/* Preloaded into ranks whose stdout is a pipe: has an MPI program's lines leave as they are
 * printed. Only the process itself can tell that it is one, so wrappers and filters keep their
 * buffers. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier) */
#define OPTIONAL __attribute__((weak))

extern int PMPI_Init(int *, char ***) OPTIONAL;
extern int Py_IsInitialized(void) OPTIONAL;
extern int Py_AddPendingCall(int (*)(void *), void *) OPTIONAL;
extern int PyRun_SimpleStringFlags(const char *, void *) OPTIONAL;

const char *__asan_default_options(void);

/* ASan would refuse to run behind a preloaded library. */
const char *__asan_default_options(void)
{
    return "verify_asan_link_order=0";
}
/* NOLINTEND(bugprone-reserved-identifier) */

static int buffer_python_lines(void *unused)
{
    (void)unused;
    PyRun_SimpleStringFlags("try: __import__('sys').__stdout__.reconfigure(line_buffering=True)\n"
                            "except Exception: pass\n",
                            NULL);
    return 0;
}

/* A wrapper may have sent stdout to a file, which nobody is watching. */
static int is_piped(void)
{
    return lseek(STDOUT_FILENO, 0, SEEK_CUR) < 0;
}

static void buffer_lines(void)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    fflush(stdout);
}

__attribute__((constructor)) static void on_load(void)
{
    if (PMPI_Init && is_piped())
        buffer_lines();
}

static void on_mpi_init(void)
{
    static int is_done;

    if (is_done++ || !is_piped())
        return;
    if (!PMPI_Init)
        buffer_lines();
    if (Py_IsInitialized && Py_IsInitialized())
        Py_AddPendingCall(buffer_python_lines, NULL);
}

/* An MPI library that is loaded late, as by mpi4py, shows itself by looking for its launcher. */
char *getenv(const char *name)
{
    size_t size = strlen(name);

    if (name[0] == 'P' &&
        (!strcmp(name, "PMI_FD") || !strcmp(name, "PMI_PORT") || !strcmp(name, "PMIX_NAMESPACE")))
        on_mpi_init();
    for (char **entry = environ; entry && *entry; entry++)
        if (strncmp(*entry, name, size) == 0 && (*entry)[size] == '=')
            return *entry + size + 1;
    return NULL;
}
