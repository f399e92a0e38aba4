#include "hnp/server/loader.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/files.h"
#include "util/os/worker.h"

struct task {
    char *path, *bytes;
    off_t offset;
    size_t size;
    int mode;
    struct error err;
};

struct load {
    TAILQ_ENTRY(load) siblings;
    struct loader *loader;
    struct worker *worker;
    int id;
};

struct loader {
    struct event_base *base;
    struct hnp *hnp;
    TAILQ_HEAD(, load) loads;
};

static void read_piece(struct task *task)
{
    int fd = open(task->path, O_RDONLY | O_CLOEXEC);
    char *bytes = xmalloc(task->size);
    ssize_t got = fd < 0 ? -1 : pread(fd, bytes, task->size, task->offset);

    if (got < 0) {
        error_set(&task->err, "cannot read %s: %m", task->path);
        free(bytes);
    } else {
        task->bytes = bytes;
        task->size = (size_t)got;
    }
    if (fd >= 0)
        close(fd);
}

static void perform(void *argument)
{
    struct task *task = argument;
    struct stat status = {0};

    if (stat(task->path, &status) == 0 && !S_ISREG(status.st_mode)) /* a pipe may never end */
        error_set(&task->err, "%s is not a regular file", task->path);
    else if (task->size)
        read_piece(task);
    else if ((task->bytes = user_file_read("/", task->path, &task->err)))
        task->size = strlen(task->bytes);
    task->mode = (int)(status.st_mode & ACCESSPERMS);
}

static void discard(void *argument)
{
    struct task *task = argument;

    free(task->path);
    free(task->bytes);
    free(task);
}

static void end_load(struct load *load)
{
    TAILQ_REMOVE(&load->loader->loads, load, siblings);
    worker_free(load->worker);
    free(load);
}

static void done(void *owner, void *argument)
{
    struct load *load = owner;
    struct task *task = argument;

    struct file_content content = {{task->bytes, task->size}, task->mode};

    hnp_take_file(load->loader->hnp, load->id, task->bytes ? &content : NULL, &task->err);
    discard(task);
    end_load(load);
}

struct loader *loader_create(struct event_base *base, struct hnp *hnp)
{
    struct loader *loader = xmemdup(&(struct loader){.base = base, .hnp = hnp}, sizeof *loader);

    TAILQ_INIT(&loader->loads);
    return loader;
}

void loader_free(struct loader *loader)
{
    EACH (load, &loader->loads)
        end_load(load);
    free(loader);
}

int loader_start(struct loader *loader, const struct file_request *request, struct error *err)
{
    static const struct worker_calls calls = {perform, done, discard};
    struct task *task = xmemdup(&(struct task){.path = xstrdup(request->path),
                                               .offset = request->offset,
                                               .size = request->size},
                                sizeof *task);
    struct load *load = xmemdup(&(struct load){.loader = loader, .id = request->id}, sizeof *load);

    TAILQ_INSERT_TAIL(&loader->loads, load, siblings);
    load->worker = worker_start(loader->base, &calls, load, task, err);
    if (load->worker)
        return 0;
    end_load(load);
    return -1;
}
