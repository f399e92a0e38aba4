/* What the MPI test programs share. Each prints facts as "WHAT key=value ..." for a test to read,
 * and aborts with status 99 if it sees something wrong itself. */
#ifndef MUSTER_TESTS_MPI_COMMON_H
#define MUSTER_TESTS_MPI_COMMON_H

#include <glob.h>
#include <limits.h>
#include <mpi.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static inline void require(bool condition, const char *what)
{
    if (condition)
        return;
    fprintf(stderr, "wrong: %s\n", what);
    MPI_Abort(MPI_COMM_WORLD, 99);
    exit(99);
}

/* Prints one line, with this host's name added. */
static inline __attribute__((format(printf, 1, 2))) void report(const char *format, ...)
{
    char host[HOST_NAME_MAX + 1] = "", text[2 * PATH_MAX];
    va_list args;

    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    gethostname(host, sizeof host);
    dprintf(STDOUT_FILENO, "%s host=%s\n", text, host);
}

static inline int number(const char *text)
{
    return (int)strtol(text, NULL, 10);
}

static inline int rank_in(MPI_Comm comm)
{
    int rank;

    MPI_Comm_rank(comm, &rank);
    return rank;
}

static inline int size_of(MPI_Comm comm)
{
    int size;

    MPI_Comm_size(comm, &size);
    return size;
}

static inline int sum_of_ranks(MPI_Comm comm)
{
    int rank = rank_in(comm), sum;

    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, comm);
    return sum;
}

/* Returns -1 for an attribute that is not set. */
static inline int world_attribute(int key)
{
    int *value, is_set;

    MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &is_set);
    return is_set ? *value : -1;
}

static inline MPI_Comm parent_job(void)
{
    MPI_Comm parent;

    MPI_Comm_get_parent(&parent);
    return parent;
}

/* Spawns one process from this one alone, on `host` unless that is NULL. */
static inline MPI_Comm spawn_one(const char *program, char **args, const char *host)
{
    MPI_Comm child;
    MPI_Info info;

    MPI_Info_create(&info);
    if (host != NULL)
        MPI_Info_set(info, "add-host", host);
    MPI_Comm_spawn(program, args, 1, info, 0, MPI_COMM_SELF, &child, MPI_ERRCODES_IGNORE);
    MPI_Info_free(&info);
    return child;
}

/* Lets the test choose the moment: it makes the file. */
static inline void await_file(const char *path)
{
    while (access(path, F_OK) != 0)
        usleep(10 * 1000);
}

#if defined OPEN_MPI && OMPI_MAJOR_VERSION < 5
static inline int runnable_threads(void)
{
    glob_t files;
    int count = 0;

    glob("/proc/thread-self/../*/stat", 0, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        FILE *file = fopen(files.gl_pathv[i], "r");
        char text[128];

        if (file == NULL)
            continue;
        count += fgets(text, sizeof text, file) && (strstr(text, ") R ") || strstr(text, ") D "));
        fclose(file);
    }
    globfree(&files);
    return count;
}

/* MPI_Init of Open MPI 4 leaves an event for a thread of its own, and MPI_Finalize unloads the
 * event's handler before it stops that thread. On a busy machine a short program then crashes,
 * under any launcher. One count could miss a thread that another has just woken, so take two. */
static inline void await_idle_threads(void)
{
    for (int idle = 0; idle<2; idle = runnable_threads()> 1 ? 0 : idle + 1)
        usleep(100);
}

#define MPI_Finalize() (await_idle_threads(), MPI_Finalize())
#endif

#endif
