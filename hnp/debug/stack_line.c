/* One rank's stack as text. Equal texts are what is merged, so addresses stay out. */
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "hnp/debug/rank_stack.h"
#include "util/alloc.h"
#include "util/os/libraries.h"

/* Frames from the outermost, as copies. */
struct path {
    struct stack_frame *items;
    int count;
};

static struct path path_of(const struct rank_stack *rank, const struct ints *frames)
{
    struct path path = {0};

    for (int i = frames->count - 1; i >= 0; i--)
        *APPEND(path.items, path.count) = rank->frames[frames->items[i]];
    return path;
}

static bool matches(const char *pattern, const char *text)
{
    return text && fnmatch(pattern, text, 0) == 0;
}

static bool is_mpi_call(const struct stack_frame *frame)
{
    const char *name = frame->function ? frame->function + (frame->function[0] == 'P') : NULL;

    return matches("MPI_[A-Z][a-z_]*", name) || matches("MPIX_[A-Z]*", name);
}

static bool is_in_mpi(const struct stack_frame *frame)
{
    return is_mpi_call(frame) || matches("*/libmpi[._]*", frame->module) ||
           matches("*/libmpich*", frame->module) || matches("*/libmpifort*", frame->module);
}

static bool is_in_glibc(const struct stack_frame *frame)
{
    return frame->module && (frame->module[0] == '[' || library_is_glibc(basename(frame->module)));
}

/* Leaves one frame for the MPI library, under its C name if that is on the stack. */
static bool fold_mpi(struct path *path)
{
    int first = 0;

    while (first < path->count && !is_in_mpi(&path->items[first]))
        first++;
    if (first == path->count)
        return false;
    struct stack_frame call = path->items[first];

    for (int i = first; i < path->count && !is_mpi_call(&call); i++)
        if (is_mpi_call(&path->items[i]))
            call = path->items[i];
    if (is_mpi_call(&call))
        call.function += call.function[0] == 'P';
    else if (!matches("*mpi_*", call.function)) /* a tail call has left no frame with its name */
        call.function = "an MPI call";
    call.file = NULL;
    path->items[first] = call;
    path->count = first + 1;
    return true;
}

static void fold_glibc(struct path *path)
{
    while (path->count > 1 && is_in_glibc(&path->items[path->count - 1]) &&
           is_in_glibc(&path->items[path->count - 2]))
        path->count--;
}

/* Returns how many frames only lead to main(), or to a thread's function. */
static int count_start_up(const struct path *path)
{
    int count = 0;

    while (count < path->count - 1 &&
           (is_in_glibc(&path->items[count]) || matches("_start", path->items[count].function) ||
            (count == 0 && is_in_glibc(&path->items[1]) && path->items[0].function == NULL)))
        count++;
    return count;
}

static bool reads_the_same(const struct stack_frame *a, const struct stack_frame *b)
{
    const char *one = a->function ? a->function : a->module,
               *other = b->function ? b->function : b->module;

    return a->line == b->line && strcmp(one ? one : "", other ? other : "") == 0;
}

static void print_frames(FILE *out, const struct stack_frame *frames, int count)
{
    for (int i = 0, next; i < count; i = next) {
        const struct stack_frame *frame = &frames[i];

        for (next = i + 1; next < count && reads_the_same(frame, &frames[next]);)
            next++;
        fputs(i ? " > " : "", out);
        if (frame->function)
            fputs(frame->function, out);
        else
            fprintf(out, "?%s%s", frame->module ? " in " : "",
                    frame->module ? basename(frame->module) : "");
        if (frame->file && frame->line)
            fprintf(out, " (%s:%d)", basename(frame->file), frame->line);
        if (frame->function && next - i > 1)
            fprintf(out, " %d times", next - i);
    }
}

/* Unless `is_whole`, Python's frames replace the interpreter's C frames. */
static void print_thread(FILE *out, const struct rank_stack *rank,
                         const struct stack_thread *thread, bool is_whole)
{
    struct path path = path_of(rank, &thread->frames),
                python = path_of(rank, &rank->process->python);
    int skipped = is_whole ? 0 : count_start_up(&path);
    bool is_in_call = !is_whole && fold_mpi(&path);

    if (!is_whole && !is_in_call)
        fold_glibc(&path);
    if (!is_whole && thread == rank->process->threads && python.count && path.count) {
        print_frames(out, python.items, python.count);
        fputs(is_in_call ? " > " : "", out);
        skipped = path.count - is_in_call;
    }
    if (thread->problem)
        fprintf(out, "not read: %s", thread->problem);
    else if (skipped < path.count)
        print_frames(out, path.items + skipped, path.count - skipped);
    free(path.items);
    free(python.items);
}

/* The first thread that is in an MPI call, or else the main thread. */
static const struct stack_thread *thread_to_show(const struct rank_stack *rank)
{
    const struct stack_process *process = rank->process;

    for (int i = 0; i < process->thread_count; i++)
        for (int depth = 0; depth < process->threads[i].frames.count; depth++)
            if (is_mpi_call(&rank->frames[process->threads[i].frames.items[depth]]))
                return &process->threads[i];
    return process->threads;
}

static void print_whole(FILE *out, const struct rank_stack *rank)
{
    const struct stack_process *process = rank->process;
    struct path python = path_of(rank, &process->python);

    for (int i = 0; i < process->thread_count; i++) {
        if (i > 0)
            fprintf(out, "\n    thread %s: ", process->threads[i].name);
        print_thread(out, rank, &process->threads[i], true);
    }
    fputs(python.count ? "\n    Python: " : "", out);
    print_frames(out, python.items, python.count);
    free(python.items);
}

char *rank_stack_line(const struct rank_stack *rank, bool is_whole)
{
    struct text text;
    FILE *out = text_open(&text);

    if (rank->process == NULL)
        fputs(rank->problem, out);
    else if (is_whole)
        print_whole(out, rank);
    else
        print_thread(out, rank, thread_to_show(rank), false);
    return scrub_controls(text_close(&text), '?', is_whole ? "\n" : "");
}
