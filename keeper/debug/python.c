#include "keeper/debug/python.h"

#include <jansson.h>
#include <stdlib.h>
#include <sys/wait.h>

#include "util/alloc.h"
#include "util/os/clock.h"
#include "util/status.h"

static bool is_interpreting(const struct stacks *stacks, const struct stack_process *process)
{
    const struct ints *frames = &process->threads[0].frames;

    for (int i = 0; i < frames->count; i++) {
        const char *function = stacks->frames[frames->items[i]].function;

        if (function && (starts_with(function, "_PyEval_") || starts_with(function, "PyEval_")))
            return true;
    }
    return false;
}

/* Without stopping the process, py-spy may not know the threads' ids, but it knows their names. */
static json_t *main_thread(json_t *threads, int pid)
{
    json_t *thread;
    size_t i;

    json_array_foreach (threads, i, thread) {
        const char *name = json_string_value(json_object_get(thread, "thread_name"));

        if (json_integer_value(json_object_get(thread, "os_thread_id")) == pid ||
            (name && starts_with(name, "MainThread")))
            return thread;
    }
    return json_array_get(threads, json_array_size(threads) - 1);
}

/* Returns py-spy's exit status. The frames keep its strings. */
static int ask_py_spy(struct stacks *stacks, struct stack_process *process)
{
    CLEANUP_FREE char *command = xasprintf(
        "timeout -s KILL 5 py-spy dump --json --nonblocking --pid %d 2>/dev/null", process->pid);
    FILE *answer = popen(command, "r"); /* NOLINT(cert-env33-c): it holds nobody's text */
    json_t *threads = answer ? json_loadf(answer, 0, NULL) : NULL, *frame;
    size_t i;

    json_array_foreach (json_object_get(main_thread(threads, process->pid), "frames"), i, frame) {
        *APPEND(process->python.items, process->python.count) = stacks->frame_count;
        *APPEND(stacks->frames, stacks->frame_count) = (struct stack_frame){
            .function = json_string_value(json_object_get(frame, "name")),
            .file = json_string_value(json_object_get(frame, "filename")),
            .line = abs((int)json_integer_value(json_object_get(frame, "line"))),
        };
    }
    return answer ? WEXITSTATUS(pclose(answer)) : STATUS_FAILED;
}

void python_add_frames(struct stacks *stacks, double deadline)
{
    for (int i = 0; i < stacks->process_count; i++) {
        struct stack_process *process = &stacks->processes[i];

        if (!is_interpreting(stacks, process))
            continue;
        if (clock_seconds() < deadline && ask_py_spy(stacks, process) == STATUS_NOT_FOUND) {
            stacks->note = "Python's own frames need py-spy on the ranks' PATH";
            return;
        }
        if (process->python.count == 0)
            stacks->note = "py-spy could not read the Python frames of every rank";
    }
}
