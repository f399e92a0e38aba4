#include "keeper/os/processes.h"

#include <dirent.h>
#include <glob.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "util/alloc.h"
#include "util/os/clock.h"

enum {
    TIMEOUT_SECONDS = 5,
    PAUSE_MICROSECONDS = 1000,
    PF_EXITING = 0x4 /* of linux/sched.h, which proc(5) refers to */
};

unsigned long process_status(pid_t pid, const char *field, int base)
{
    CLEANUP(strv_clear) struct strv lines = {0};
    size_t size = strlen(field);
    unsigned long value = 0;

    file_read_pieces(&lines, '\n', "/proc/%d/status", pid);
    for (int i = 0; i < lines.count; i++)
        if (starts_with(lines.items[i], field) && lines.items[i][size] == ':')
            value = strtoul(lines.items[i] + size + 1, NULL, base);
    return value;
}

pid_t process_tracer(pid_t pid)
{
    return (pid_t)process_status(pid, "TracerPid", 10);
}

char *process_program(pid_t pid)
{
    char link[32], path[PATH_MAX];

    snprintf(link, sizeof link, "/proc/%d/exe", pid);
    ssize_t size = readlink(link, path, sizeof path);

    return size > 0 ? xstrndup(path, (size_t)size) : NULL;
}

void process_variables(pid_t pid, struct strv *env)
{
    file_read_pieces(env, '\0', "/proc/%d/environ", pid);
}

void process_children(pid_t pid, struct ints *children)
{
    char pattern[48];
    CLEANUP(strv_clear) struct strv pids = {0};
    CLEANUP(globfree) glob_t lists = {0};

    snprintf(pattern, sizeof pattern, "/proc/%d/task/*/children", pid);
    glob(pattern, GLOB_NOSORT, NULL, &lists);
    for (size_t i = 0; i < lists.gl_pathc; i++)
        file_read_pieces(&pids, ' ', "%s", lists.gl_pathv[i]);
    for (int i = 0; i < pids.count; i++)
        *APPEND(children->items, children->count) = (int)strtol(pids.items[i], NULL, 10);
}

static bool read_process(pid_t pid, struct process *process)
{
    struct kernel_text stat = file_read_kernel("/proc/%d/stat", pid);
    const char *rest = strrchr(stat.text, ')'); /* the name may hold any character */
    unsigned long system, children, children_system;

    process->pid = pid;
    if (rest == NULL ||
        sscanf(
            rest,
            ") %c %d %d %d %*d %*d %u %*u %*u %*u %*u %lu %lu %lu %lu %*d %*d %d %*d %*u %*u %ld",
            &process->state, &process->parent, &process->group, &process->session, &process->flags,
            &process->ticks, &system, &children, &children_system, &process->threads,
            &process->resident_pages) != 11)
        return false;
    process->all_ticks = process->ticks + system + children + children_system;
    return true;
}

long process_private_kib(pid_t pid)
{
    struct kernel_text sums = file_read_kernel("/proc/%d/smaps_rollup", pid);
    long total = 0;

    for (const char *at = sums.text; (at = strstr(at, "\nPrivate_"));) {
        at += strcspn(at, " ");
        total += strtol(at, NULL, 10);
    }
    return total;
}

void process_threads(pid_t pid, struct ints *threads)
{
    char path[32];

    snprintf(path, sizeof path, "/proc/%d/task", pid);
    DIR *tasks = opendir(path);

    for (struct dirent *entry; tasks && (entry = readdir(tasks));)
        if (entry->d_name[0] != '.')
            *APPEND(threads->items, threads->count) = (int)strtol(entry->d_name, NULL, 10);
    if (tasks)
        closedir(tasks);
}

bool thread_is_running(pid_t pid, pid_t thread)
{
    struct kernel_text stat = file_read_kernel("/proc/%d/task/%d/stat", pid, thread);
    const char *rest = strrchr(stat.text, ')');

    return rest && starts_with(rest, ") R");
}

bool process_is_exiting(pid_t pid)
{
    struct process process;

    return read_process(pid, &process) && (process.flags & PF_EXITING);
}

static int list_all(struct process **list)
{
    DIR *proc = opendir("/proc");
    int count = 0;

    *list = NULL;
    if (proc == NULL)
        return 0;
    for (struct dirent *entry; (entry = readdir(proc));) {
        struct process process;
        int pid;

        if (parse_int(entry->d_name, 1, INT_MAX, &pid) && read_process(pid, &process))
            *APPEND(*list, count) = process;
    }
    closedir(proc);
    return count;
}

int processes_below(struct process **list)
{
    int total = list_all(list), found = 0;
    struct process *all = *list;

    /* Breadth first: those found gather at the front, and each in turn is the parent. */
    for (int next = -1; next < found; next++) {
        pid_t parent = next < 0 ? getpid() : all[next].pid;

        for (int i = found; i < total; i++) {
            struct process process = all[i];

            if (process.parent == parent) {
                all[i] = all[found];
                all[found++] = process;
            }
        }
    }
    return found;
}

static bool is_among(const struct ints *numbers, int number)
{
    for (int i = 0; i < numbers->count; i++)
        if (numbers->items[i] == number)
            return true;
    return false;
}

/* Only children are signalled: their ids cannot pass to strangers before we reap them. */
static bool kill_round(const struct ints *spared_sessions)
{
    struct process *all;
    int count = list_all(&all);
    pid_t self = getpid();
    bool any = false;

    for (int i = 0; i < count; i++) {
        if (all[i].parent != self || is_among(spared_sessions, all[i].session))
            continue;
        if (waitpid(all[i].pid, NULL, WNOHANG) > 0 || kill(all[i].pid, SIGKILL) == 0)
            any = true;
    }
    free(all);
    return any;
}

bool processes_any_child(void)
{
    siginfo_t info;

    return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

void processes_kill_children(const struct ints *spared_sessions)
{
    double deadline = clock_seconds() + TIMEOUT_SECONDS;

    while (processes_any_child() && kill_round(spared_sessions) && clock_seconds() < deadline)
        usleep(PAUSE_MICROSECONDS);
}
