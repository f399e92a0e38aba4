#include "keeper/start/probe.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "keeper/start/program.h"
#include "util/alloc.h"
#include "util/table.h"

struct probe_results {
    struct entry *entries;
    int count;
    struct strv values; /* owns those of the entries */
};

static void note(struct probe_results *results, const char *key, char *value)
{
    strv_take(&results->values, value);
    *APPEND(results->entries, results->count) = (struct entry){.key = key, .value = value};
}

/* A Python that is a link to the system's is still another one, by the file beside its folder. */
static bool is_in_virtual_environment(const char *path)
{
    char *marker = xasprintf("%.*s../pyvenv.cfg", (int)(basename(path) - path), path);
    bool found = access(marker, F_OK) == 0;

    free(marker);
    return found;
}

static char *describe_file(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    size_t size = fd < 0 ? 0 : (size_t)lseek(fd, 0, SEEK_END);
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);

    if (fd >= 0)
        close(fd);
    if (bytes == MAP_FAILED)
        return xstrdup("unread");
    uint32_t hash = (uint32_t)hash_bytes(bytes, size);
    munmap(bytes, size);
    return xasprintf("%zu bytes, checksum %08x%s", size, hash,
                     is_in_virtual_environment(path) ? ", virtual environment" : "");
}

static void note_file(struct probe_results *results, const char *key, const char *program,
                      const char *path)
{
    note(results, key, xstrdup(path));
    results->entries[results->count - 1].job = program;
    note(results, "digest", describe_file(path));
}

/* By its real name, which tells the version. */
static void note_mpi_library(struct probe_results *results, const char *program,
                             const struct strv *libraries)
{
    for (int i = 0; i < libraries->count; i++) {
        const char *name = basename(libraries->items[i]);
        bool is_mpi = starts_with(name, "libmpi.so") || starts_with(name, "libmpich.so");
        char *path = is_mpi ? realpath(libraries->items[i], NULL) : NULL;

        if (path)
            note_file(results, "mpi-library", program, path);
        free(path);
    }
}

static void probe_program(struct probe_results *results, struct local_run *run,
                          const struct job_program *spec)
{
    struct strv found = {0}, missing = {0};
    struct local_program program;
    struct error err;

    program_init(&program, run, spec);
    if (program_find_directory(&program, &err) != 0)
        note(results, "cwd-error", xstrdup(err.text));
    if (program_find_file(&program, &err) == 0) {
        note_file(results, "program", spec->argv.items[0], program.file);
        program_list_libraries(&program, &found, &missing);
        note_mpi_library(results, spec->argv.items[0], &found);
    } else if (spec->argv.items[0][0]) {
        note(results, "program-error", xstrdup(err.text));
    }
    for (int i = 0; i < missing.count; i++)
        note(results, "library-missing", xstrdup(missing.items[i]));
    strv_clear(&found);
    strv_clear(&missing);
    program_release(&program);
}

void probe_answer(struct local_run *run, const struct message *request)
{
    struct probe_results results = {0};
    struct message reply = {.type = MSG_REPLY, .id = request->id};

    for (int i = 0; i < request->probe.program_count; i++)
        probe_program(&results, run, &request->probe.programs[i]);

    reply.reply = (struct reply_message){.entries = results.entries, .entry_count = results.count};
    uplink_send(run->uplink, &reply);
    strv_clear(&results.values);
    free(results.entries);
}
