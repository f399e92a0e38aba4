#include "keeper/start/preload.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "util/alloc.h"

char *preload_directory(const struct run_files *files)
{
    return xasprintf("%s/files", files->temporary.path);
}

int preload_make_directory(struct run_files *files, struct error *err)
{
    if (run_files_make(&files->temporary, err) < 0)
        return -1;
    char *path = preload_directory(files);
    int result = 0;
    if (mkdir(path, 0700) < 0 && errno != EEXIST)
        result = fail(err, "cannot make the directory %s: %s", path, strerror(errno));
    free(path);
    return result;
}

/* Returns -1 with errno set. The file stays writable, for the next piece. */
static int append(const char *path, int mode, struct bytes data)
{
    FILE *file = fopen(path, "ae");

    if (file == NULL)
        return -1;
    bool written = fchmod(fileno(file), (mode & ACCESSPERMS) | S_IRUSR | S_IWUSR) == 0 &&
                   (data.size == 0 || fwrite(data.start, data.size, 1, file) == 1);
    return fclose(file) == 0 && written ? 0 : -1;
}

static int store(struct run_files *files, const struct message *request, struct error *err)
{
    const char *name = request->file.name;

    if (strchr(name, '/'))
        return fail(err, "a preloaded file cannot be named %s", name);
    if (preload_make_directory(files, err) < 0)
        return -1;
    char *directory = preload_directory(files);
    char *path = xasprintf("%s/%s", directory, name);
    int result = append(path, request->file.mode, request->data);
    if (result < 0)
        error_set(err, "cannot write %s: %s; make room there, or change the node's TMPDIR", path,
                  strerror(errno));
    free(path);
    free(directory);
    return result;
}

void preload_store(struct local_run *run, const struct message *request)
{
    struct error err;

    if (store(run->files, request, &err) < 0)
        uplink_answer(run->uplink, request->id, REPLY_FAILED, err.text);
    else
        uplink_answer(run->uplink, request->id, REPLY_OK, NULL);
}
