#include "keeper/debug/sample.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "keeper/debug/programs.h"
#include "keeper/debug/restart.h"
#include "util/alloc.h"

static char *explain_stuck(pid_t thread)
{
    struct kernel_text place = file_read_kernel("/proc/%d/wchan", thread);

    return place.text[0] && place.text[0] != '0'
               ? xasprintf("stuck in the kernel, in %s", place.text)
               : xstrdup("stuck in the kernel");
}

static char *explain_refusal(pid_t thread, int error)
{
    pid_t tracer = process_tracer(thread);

    if (tracer == getpid()) /* since an earlier sample */
        return explain_stuck(thread);
    if (tracer)
        return xasprintf("traced already, by %s", file_read_kernel("/proc/%d/comm", tracer).text);
    if (error == ESRCH || process_is_exiting(thread))
        return xstrdup("exiting");
    return xasprintf("cannot be traced: %s; it may be setuid, or kernel.yama.ptrace_scope above 1",
                     strerror(error));
}

static unsigned long count_sleeps(pid_t thread)
{
    return process_status(thread, "voluntary_ctxt_switches", 10);
}

static void drop_woken_sleepers(struct sample *sample)
{
    for (int i = sample->sleeper_count - 1; i >= 0; i--) {
        struct sleeper *sleeper = &sample->sleepers[i];

        if (strcmp(file_read_kernel("/proc/%d/syscall", sleeper->id).text, sleeper->call.text) !=
                0 ||
            count_sleeps(sleeper->id) != sleeper->sleeps)
            *sleeper = sample->sleepers[--sample->sleeper_count];
    }
}

static struct short_write *find_write(const struct sample *sample, pid_t id)
{
    for (int i = 0; i < sample->write_count; i++)
        if (sample->writes[i].thread == id)
            return &sample->writes[i];
    return NULL;
}

/* NULL unless the thread is still in the call where an earlier sample found it. */
static const elf_greg_t *known_registers(const struct sample *sample, pid_t id)
{
    for (int i = 0; i < sample->sleeper_count; i++)
        if (sample->sleepers[i].id == id)
            return sample->sleepers[i].registers;
    return find_write(sample, id) ? find_write(sample, id)->registers : NULL;
}

static void add_thread(struct sample *sample, struct sampled_rank *rank, pid_t id)
{
    struct sampled_thread *thread = APPEND(rank->threads, rank->thread_count);
    const elf_greg_t *known = known_registers(sample, id);

    thread->id = id;
    if (known) {
        memcpy(thread->registers, known, sizeof thread->registers);
        return;
    }
    if (ptrace(PTRACE_SEIZE, id, NULL, NULL) < 0) {
        thread->problem = explain_refusal(id, errno);
        return;
    }
    ptrace(PTRACE_INTERRUPT, id, NULL, NULL);
    thread->state = THREAD_STOPPING;
    sample->stopping++;
}

static void add_other_threads(struct sample *sample, struct sampled_rank *rank)
{
    char path[32];
    int id;

    snprintf(path, sizeof path, "/proc/%d/task", rank->pid);
    DIR *tasks = opendir(path);

    for (struct dirent *entry; tasks && (entry = readdir(tasks));)
        if (parse_int(entry->d_name, 1, INT_MAX, &id) && id != rank->pid)
            add_thread(sample, rank, id);
    if (tasks)
        closedir(tasks);
}

static void add_rank(struct sample *sample, struct sender who, pid_t pid)
{
    struct sampled_rank *rank = APPEND(sample->ranks, sample->count);
    char path[32];

    snprintf(path, sizeof path, "/proc/%d/mem", pid);
    *rank = (struct sampled_rank){who, pid, .memory = open(path, O_RDONLY | O_CLOEXEC)};
    add_thread(sample, rank, pid);
    add_other_threads(sample, rank);
}

void sample_begin(struct sample *sample, const struct local_run *run)
{
    struct process *below;
    int count = processes_below(&below);

    drop_woken_sleepers(sample);
    EACH (job, &run->jobs)
        for (const struct local_rank *rank = job->ranks; rank < job->ranks + job->rank_count;
             rank++)
            if (rank->state != RANK_PLANNED && rank->state != RANK_EXITED)
                add_rank(sample, local_rank_sender(rank), program_of_rank(rank->pid, below, count));
    free(below);
}

static struct sampled_thread *find_traced(const struct sample *sample, pid_t id)
{
    for (struct sampled_rank *rank = sample->ranks; rank < sample->ranks + sample->count; rank++)
        for (int i = 0; i < rank->thread_count; i++)
            if (rank->threads[i].id == id && rank->threads[i].state != THREAD_FREE)
                return &rank->threads[i];
    return NULL;
}

/* `registers` is NULL if they have not been read. */
static void detach(struct sample *sample, pid_t id, int signal, const elf_greg_t *registers)
{
    struct kernel_text call = restart_interrupted_call(id, signal);

    if (call.text[0] && registers) {
        struct sleeper *sleeper = APPEND(sample->sleepers, sample->sleeper_count);

        *sleeper = (struct sleeper){id, call, .sleeps = count_sleeps(id) + 1};
        memcpy(sleeper->registers, registers, sizeof sleeper->registers);
    }
    ptrace(PTRACE_DETACH, id, NULL, (long)signal);
}

static void release_thread(struct sample *sample, const struct sampled_thread *thread)
{
    struct short_write write;

    if (thread->is_interrupted && !thread->problem &&
        short_write_resume(&write, thread->id, thread->registers))
        *APPEND(sample->writes, sample->write_count) = write;
    else
        detach(sample, thread->id, thread->signal, thread->problem ? NULL : thread->registers);
}

static void read_registers(struct sampled_thread *thread)
{
    struct iovec registers = {&thread->registers, sizeof thread->registers};

    if (ptrace(PTRACE_GETREGSET, thread->id, (long)NT_PRSTATUS, &registers) < 0 ||
        registers.iov_len != sizeof thread->registers)
        thread->problem = xstrdup("its registers cannot be read; it may be a 32-bit program");
}

bool sample_take_status(struct sample *sample, pid_t pid, int status)
{
    struct sampled_thread *thread = find_traced(sample, pid);
    struct short_write *write = find_write(sample, pid);
    int signal = status >> 16 ? 0 : WSTOPSIG(status); /* none, for the stop that we asked for */

    if (write && !short_write_take_status(write, status))
        *write = sample->writes[--sample->write_count];
    if (thread == NULL) {
        if (WIFSTOPPED(status) && write == NULL) /* it stopped after we gave up waiting */
            detach(sample, pid, signal, NULL);
        return WIFSTOPPED(status);
    }
    sample->stopping -= thread->state == THREAD_STOPPING;
    thread->state = WIFSTOPPED(status) ? THREAD_STOPPED : THREAD_FREE;
    thread->signal = signal;
    thread->is_interrupted = signal == 0 && WSTOPSIG(status) == SIGTRAP;
    if (WIFSTOPPED(status))
        read_registers(thread);
    else if (thread->problem == NULL)
        thread->problem = xstrdup("exiting");
    return WIFSTOPPED(status);
}

void sample_give_up_waiting(struct sample *sample)
{
    for (struct sampled_rank *rank = sample->ranks; rank < sample->ranks + sample->count; rank++) {
        for (struct sampled_thread *thread = rank->threads;
             thread < rank->threads + rank->thread_count; thread++) {
            if (thread->state == THREAD_STOPPING) {
                thread->state = THREAD_FREE;
                thread->problem = explain_stuck(thread->id);
            }
        }
    }
    sample->stopping = 0;
}

void sample_clear(struct sample *sample)
{
    for (struct sampled_rank *rank = sample->ranks; rank < sample->ranks + sample->count; rank++) {
        for (int i = 0; i < rank->thread_count; i++) {
            if (rank->threads[i].state == THREAD_STOPPED)
                release_thread(sample, &rank->threads[i]);
            free(rank->threads[i].problem);
        }
        if (rank->memory >= 0)
            close(rank->memory);
        free(rank->threads);
    }
    free(sample->ranks);
    sample->ranks = NULL;
    sample->count = sample->stopping = 0;
}

void sample_forget(struct sample *sample)
{
    free(sample->sleepers);
    free(sample->writes);
    *sample = (struct sample){0};
}
