#include "hnp/server/loader.h"

#include <stdlib.h>
#include <sys/stat.h>

#include "cli/files.h"
#include "util/os/worker.h"

struct task {
    char *path, *text;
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

static void perform(void *argument)
{
    struct task *task = argument;
    struct stat status;

    if (stat(task->path, &status) == 0 && !S_ISREG(status.st_mode)) /* a pipe may never end */
        error_set(&task->err, "%s is not a regular file", task->path);
    else
        task->text = user_file_read("/", task->path, &task->err);
}

static void discard(void *argument)
{
    struct task *task = argument;

    free(task->path);
    free(task->text);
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

    hnp_take_file(load->loader->hnp, load->id, task->text, &task->err);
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

int loader_start(struct loader *loader, const char *path, int id, struct error *err)
{
    static const struct worker_calls calls = {perform, done, discard};
    struct task *task = xmemdup(&(struct task){.path = xstrdup(path)}, sizeof *task);
    struct load *load = xmemdup(&(struct load){.loader = loader, .id = id}, sizeof *load);

    TAILQ_INSERT_TAIL(&loader->loads, load, siblings);
    load->worker = worker_start(loader->base, &calls, load, task, err);
    if (load->worker)
        return 0;
    end_load(load);
    return -1;
}
