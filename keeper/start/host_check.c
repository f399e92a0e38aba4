#include "keeper/start/host_check.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "keeper/files/sshfs.h"
#include "keeper/start/program.h"
#include "util/alloc.h"
#include "util/file.h"
#include "util/table.h"

/* A Python that is a link to the system's is still another one, by the file beside its folder. */
static bool is_in_virtual_environment(const char *path)
{
    CLEANUP_FREE char *marker = xasprintf("%.*s../pyvenv.cfg", (int)(basename(path) - path), path);

    return access(marker, F_OK) == 0;
}

static char *describe_file(const char *path)
{
    size_t size;
    char *bytes = file_map(path, &size);

    if (bytes == NULL)
        return xstrdup("unread");
    uint32_t hash = (uint32_t)hash_bytes(bytes, size);
    munmap(bytes, size);
    return xasprintf("%zu bytes, checksum %08x%s", size, hash,
                     is_in_virtual_environment(path) ? ", virtual environment" : "");
}

static void add_file(struct check_reply *reply, const char *program, const char *path,
                     bool is_mpi_library)
{
    *APPEND(reply->files, reply->file_count) =
        (struct checked_file){program, is_mpi_library, xstrdup(path), describe_file(path)};
}

static void check_libraries(struct check_reply *reply, const struct local_program *program)
{
    CLEANUP(strv_clear) struct strv found = {0}, missing = {0};

    program_list_libraries(program, &found, &missing);
    for (int i = 0; i < found.count; i++) {
        const char *name = basename(found.items[i]);
        char real[PATH_MAX]; /* which tells the version */

        if ((starts_with(name, "libmpi.so") || starts_with(name, "libmpich.so")) &&
            realpath(found.items[i], real))
            add_file(reply, program->spec->argv.items[0], real, true);
    }
    for (int i = 0; i < missing.count; i++)
        strv_take(
            &reply->problems,
            xasprintf(
                "the program needs %s; send it with --ship, or add its folder to LD_LIBRARY_PATH",
                missing.items[i]));
    reply->lacks_library |= missing.count > 0;
}

/* A program with an empty name will be sent, so only its directory is looked for. */
static void check_program(struct check_reply *reply, struct local_run *run,
                          const struct job_program *spec)
{
    struct local_program program;
    struct error err;

    program_init(&program, run, spec);
    if (program_find_directory(&program, &err) != 0) {
        reply->lacks_directory = true;
        strv_add(&reply->problems, err.text);
    } else if (spec->cwd && strcmp(program.directory, spec->cwd) != 0 && reply->fallback == NULL) {
        reply->fallback = xstrdup(program.directory);
    }
    if (program_find_file(&program, &err) == 0) {
        add_file(reply, spec->argv.items[0], program.file, false);
        check_libraries(reply, &program);
    } else if (spec->argv.items[0][0]) {
        reply->lacks_program = true;
        strv_add(&reply->problems, err.text);
    }
    program_release(&program);
}

void host_check_answer(struct local_run *run, const struct message *request)
{
    struct message reply = message_reply(MSG_CHECK, request->id);
    struct check_reply *checked = &reply.checked;
    struct error err;

    for (int i = 0; i < request->check.program_count; i++)
        check_program(checked, run, &request->check.programs[i]);
    if (run->spec->mounts && sshfs_check(run, &err) < 0)
        strv_add(&checked->problems, err.text);
    uplink_send(run->uplink, &reply);
    free((char *)checked->fallback);
    for (int i = 0; i < checked->file_count; i++) {
        free((char *)checked->files[i].path);
        free((char *)checked->files[i].digest);
    }
    free(checked->files);
    strv_clear(&checked->problems);
}
